#include "swapclient/volume/seal.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

/* Inlined, the length is a constant and the loop is compiled for it. */
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { NONCE_BYTES = 12 };

int seal_init(struct seal *seal, const uint8_t *key, struct error *error)
{
	*seal = (struct seal){ 0 };
	if (!key)
		return 0;
	seal->encrypt = EVP_CIPHER_CTX_new();
	seal->decrypt = EVP_CIPHER_CTX_new();
	if (seal->encrypt && seal->decrypt &&
	    EVP_EncryptInit_ex2(seal->encrypt, EVP_aes_256_gcm(), key, NULL, NULL) &&
	    EVP_DecryptInit_ex2(seal->decrypt, EVP_aes_256_gcm(), key, NULL, NULL))
		return 0;
	seal_free(seal);
	return fail(
		error, ENOTSUP,
		"OpenSSL does not offer AES-256-GCM. Mend its configuration, or use --no-encrypt");
}

void seal_free(struct seal *seal)
{
	EVP_CIPHER_CTX_free(seal->encrypt);
	EVP_CIPHER_CTX_free(seal->decrypt);
	*seal = (struct seal){ 0 };
}

/* The largest volume has 2^32 pages, so the whole position fits beside the write's number. */
static void make_nonce(uint8_t nonce[NONCE_BYTES], uint64_t page, uint64_t write)
{
	uint32_t position = (uint32_t)page;

	memcpy(nonce, &write, sizeof(write));
	memcpy(nonce + sizeof(write), &position, sizeof(position));
}

/* Sums the copy, which stays still even where the original does not. */
__attribute__((nonnull)) static uint64_t copy_and_sum(uint64_t page, uint64_t write,
						      const void *from, void *to)
{
	if (from != to)
		memcpy(to, from, PAGE_BYTES);
	return XXH64(to, PAGE_BYTES, write ^ page << 32);
}

void seal_page(struct seal *seal, uint64_t page, uint64_t write, const void *from, void *to,
	       uint8_t tag[SEAL_TAG_BYTES])
{
	if (!seal->encrypt) {
		uint64_t sum = copy_and_sum(page, write, from, to);

		memset(tag, 0, SEAL_TAG_BYTES);
		memcpy(tag, &sum, sizeof(sum));
		return;
	}

	OSSL_PARAM result[] = { OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag,
							SEAL_TAG_BYTES),
				OSSL_PARAM_END };
	uint8_t nonce[NONCE_BYTES];
	int length = 0;

	make_nonce(nonce, page, write);
	/* With a key set, these fail only on our own mistake, and no page may leave unsealed. */
	if (!EVP_EncryptInit_ex2(seal->encrypt, NULL, NULL, nonce, NULL) ||
	    !EVP_EncryptUpdate(seal->encrypt, to, &length, from, PAGE_BYTES) ||
	    !EVP_EncryptFinal_ex(seal->encrypt, to, &length) ||
	    !EVP_CIPHER_CTX_get_params(seal->encrypt, result))
		abort();
}

bool seal_open(struct seal *seal, uint64_t page, uint64_t write, const void *from, void *to,
	       const uint8_t tag[SEAL_TAG_BYTES])
{
	if (!seal->decrypt) {
		uint64_t sum = copy_and_sum(page, write, from, to);

		return memcmp(tag, &sum, sizeof(sum)) == 0;
	}

	OSSL_PARAM expected[] = { OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, (void *)tag,
							  SEAL_TAG_BYTES),
				  OSSL_PARAM_END };
	uint8_t nonce[NONCE_BYTES];
	int length = 0;

	make_nonce(nonce, page, write);
	return EVP_DecryptInit_ex2(seal->decrypt, NULL, NULL, nonce, expected) &&
	       EVP_DecryptUpdate(seal->decrypt, to, &length, from, PAGE_BYTES) &&
	       EVP_DecryptFinal_ex(seal->decrypt, to, &length) > 0;
}
