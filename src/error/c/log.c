// A log is one buffer after another, in a file that is private and bounded in size.
#include "log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <weft/error_words.h>

static int close_and_fail(int file, int cause) {
  close(file);
  errno = cause;
  return -1;
}

// Whoever shortens the log replaces it, so a file that has lost its name by now is the wrong one.
static int open_locked(const char* path, uid_t user, size_t* size) {
  for (;;) {
    // In a sticky folder, even root may not open another user's file with O_CREAT.
    const int flags = O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int file = open(path, flags);
    if (file < 0 && errno == ENOENT) file = open(path, flags | O_CREAT, 0600);
    if (file < 0) return -1;
    struct stat status;
    if (fstat(file, &status) != 0) return close_and_fail(file, errno);
    if (!S_ISREG(status.st_mode) || (status.st_uid != geteuid() && status.st_uid != user) ||
        (status.st_mode & 077) != 0 || status.st_nlink > 1)
      return close_and_fail(file, EPERM);
    if (TEMP_FAILURE_RETRY(flock(file, LOCK_EX)) != 0 || fstat(file, &status) != 0)
      return close_and_fail(file, errno);
    *size = (size_t)status.st_size;
    if (status.st_nlink != 0) return file;
    close(file);
  }
}

static bool is_a_log(int file, size_t size) {
  const uint32_t magic = WEFT_ERRORS_MAGIC;
  uint32_t found = 0;
  const size_t wanted = size < sizeof found ? size : sizeof found;
  return pread(file, &found, wanted, 0) == (ssize_t)wanted && memcmp(&found, &magic, wanted) == 0;
}

// Of the first buffer that starts at `least` or later.
static size_t offset_of_buffer(const unsigned char* bytes, size_t size, size_t least) {
  struct weft_reader reader;
  weft_reader_start(&reader, bytes, size);
  struct weft_record record;
  for (enum weft_read found; (found = weft_reader_next(&reader, &record)) != WEFT_READ_END;) {
    const size_t start = reader.buffer_end - reader.header.size;
    if (found == WEFT_READ_RECORD && start >= least) return start;
  }
  return size;
}

static int replace_with(const char* path, const unsigned char* bytes, size_t size) {
  char temporary[PATH_MAX + 8];
  snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
  const int file = mkostemp(temporary, O_CLOEXEC);
  if (file < 0) return -1;
  errno = ENOSPC;
  if (write(file, bytes, size) == (ssize_t)size && rename(temporary, path) == 0) return close(file);
  const int cause = errno;
  unlink(temporary);
  return close_and_fail(file, cause);
}

static int keep_newest(int file, const char* path, size_t size, size_t most) {
  unsigned char* bytes = malloc(size);
  int status = -1;
  if (bytes != NULL && pread(file, bytes, size, 0) == (ssize_t)size) {
    const size_t offset = offset_of_buffer(bytes, size, size - most);
    status = replace_with(path, bytes + offset, size - offset);
  }
  free(bytes);
  return status;
}

static int append(int file, size_t size, const struct weft_errors* errors) {
  struct weft_errors_header header;
  memcpy(&header, errors->buffer, sizeof header);
  header.unix_seconds = (uint32_t)time(NULL);
  const struct iovec parts[] = {{&header, sizeof header},
                                {errors->buffer + sizeof header, errors->size - sizeof header}};
  errno = ENOSPC;
  if (writev(file, parts, 2) == (ssize_t)errors->size) return close(file);
  const int cause = errno;
  return close_and_fail(file, ftruncate(file, (off_t)size) == 0 ? cause : errno);
}

int weft_errors_log(const struct weft_errors* errors, const char* path, size_t limit) {
  return weft_errors_log_for(errors, path, limit, geteuid(), (gid_t)-1);
}

int weft_errors_log_for(const struct weft_errors* errors, const char* path, size_t limit, uid_t user,
                        gid_t group) {
  if (errors->size < sizeof(struct weft_errors_header) || errors->size > limit / 2) {
    errno = errors->size > limit / 2 ? EFBIG : EINVAL;
    return -1;
  }
  for (;;) {
    size_t size = 0;
    const int file = open_locked(path, user, &size);
    if (file < 0) return -1;
    if (!is_a_log(file, size)) return close_and_fail(file, EILSEQ);
    // Where root may not give a file away, it stays root's.
    if (user != geteuid() && fchown(file, user, group) != 0) user = geteuid();
    if (size + errors->size <= limit) return append(file, size, errors);
    if (keep_newest(file, path, size, limit / 2) != 0) return close_and_fail(file, errno);
    close(file);
  }
}
