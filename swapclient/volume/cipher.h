/*
 * OpenSSL's AES-256-GCM on whole pages, from whichever provider OpenSSL is set to use. It calls
 * that provider's functions directly, because for every nonce EVP looks the cipher's lengths up by
 * name. One thread owns a cipher. Nothing is allocated after cipher_create.
 */
#pragma once

#include "swapclient/volume/seal.h"

enum { CIPHER_NONCE_BYTES = 12 };

int cipher_create(struct cipher **created, const uint8_t key[SEAL_KEY_BYTES], struct error *error);

/* Also for NULL. */
void cipher_destroy(struct cipher *cipher);

bool cipher_encrypt(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE_BYTES],
		    const void *from, void *to, uint8_t tag[SEAL_TAG_BYTES]);
bool cipher_decrypt(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE_BYTES],
		    const void *from, void *to, const uint8_t tag[SEAL_TAG_BYTES]);
