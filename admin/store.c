#include "admin/store.h"

#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { STORE_VERSION = 1 };

int store_read(const char *path, json_object **object, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	*object = NULL;
	if (fd < 0)
		return errno == ENOENT ?
			       0 :
			       fail(error, errno, "cannot read %s: %s", path, strerror(errno));

	JSON_OWNED json_object *read = json_object_from_fd(fd);

	close(fd);
	if (json_u64(read, "version") != STORE_VERSION)
		return fail(error, EINVAL,
			    "%s is damaged, or from a newer ramspan. Delete it to do without it",
			    path);
	*object = json_object_get(read);
	return 0;
}

static void sync_folder(const char *path)
{
	char folder[PATH_MAX];

	text_copy(folder, sizeof(folder), path);

	int fd = open(dirname(folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0) {
		fsync(fd);
		close(fd);
	}
}

int store_write(const char *path, json_object *object, struct error *error)
{
	char draft[PATH_MAX + 8];

	json_put_u64(object, "version", STORE_VERSION);
	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);

	int fd = mkostemp(draft, O_CLOEXEC);

	if (fd < 0)
		return fail(error, errno, "cannot write %s: %s", path, strerror(errno));

	int status = 0;

	if (dprintf(fd, "%s\n", json_line(object)) < 0 || fsync(fd) < 0 ||
	    rename(draft, path) < 0) {
		status = fail(error, errno, "cannot write %s: %s", path, strerror(errno));
		unlink(draft);
	}
	close(fd);
	sync_folder(path);
	return status;
}

int store_shared_path(char path[PATH_MAX], enum subject subject, const char *file,
		      struct error *error)
{
	if (path_runtime(path, subject, NULL, NULL, error) < 0)
		return error_result(error);

	size_t length = strlen(path);

	snprintf(path + length, PATH_MAX - length, "/.%s", file); /* no name starts with a dot */
	return 0;
}

int store_lock(enum subject subject, const char *file, struct error *error)
{
	char path[PATH_MAX];

	if (store_shared_path(path, subject, file, error) < 0)
		return error_result(error);

	int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

	if (fd >= 0 && flock(fd, LOCK_EX) == 0)
		return fd;

	int status = fail(error, errno, "cannot lock %s: %s", path, strerror(errno));

	if (fd >= 0)
		close(fd);
	return status;
}
