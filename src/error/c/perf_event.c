#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <weft/error_words.h>

#include "perf_inquiry.h"

enum { kMostFields = 8, kPageSize = 4096 };

bool weft_perf_name_cause(const struct inquiry* it, enum evidence evidence, const char* name,
                          const struct weft_field* fields, size_t count) {
  struct weft_field all[kMostFields] = {
      weft_errno("errno", it->call->error),
      weft_text("evidence", evidence == kObserved ? "observed" : "inferred")};
  for (size_t index = 0; index < count; index++) all[2 + index] = fields[index];
  struct weft_catalogues* catalogues = weft_catalogues_new();
  const struct weft_entry* entry = catalogues != NULL ? weft_catalogues_find_name(catalogues, name) : NULL;
  weft_errors_add(it->errors, entry != NULL ? &entry->source : NULL, entry != NULL ? &entry->error : NULL,
                  all, 2 + count);
  weft_catalogues_free(catalogues);
  return true;
}

static size_t least(size_t left, size_t right) { return left < right ? left : right; }

enum weft_errors_state weft_perf_event_explain(const struct weft_perf_call* call,
                                               struct weft_errors* errors) {
  struct inquiry it = {.call = call, .errors = errors};
  if (call->attr_size != 0) memcpy(&it.attr, call->attr, least(call->attr_size, sizeof it.attr));
  // The kernel reads no further than `size` says.
  const size_t size =
      least(it.attr.size < PERF_ATTR_SIZE_VER0 ? PERF_ATTR_SIZE_VER0 : it.attr.size, sizeof it.attr);
  memset((char*)&it.attr + size, 0, sizeof it.attr - size);
  if (call->credentials != NULL) it.caller = *call->credentials;
  it.knows_caller = call->credentials != NULL || weft_perf_credentials_of(call->caller, &it.caller);
  it.paranoid = weft_perf_number_in("/proc/sys/kernel/perf_event_paranoid", -1);
  if (!weft_perf_check_call(&it)) weft_perf_name_cause(&it, kInferred, "perf.unknown_cause", NULL, 0);
  return errors->state;
}

// Returns how much it could copy. The pointer may be the very thing that is wrong.
static size_t copy_if_readable(void* to, const void* from, size_t size) {
  const size_t first = least(size, kPageSize - (uintptr_t)from % kPageSize);
  const struct iovec local = {to, size};
  const struct iovec pages[] = {{(void*)from, first}, {(void*)((uintptr_t)from + first), size - first}};
  const ssize_t copied = process_vm_readv(getpid(), &local, 1, pages, 2, 0);
  return copied > 0 ? (size_t)copied : 0;
}

int weft_perf_event_open(struct perf_event_attr* attr, pid_t pid, int cpu, int group_fd, unsigned long flags,
                         struct weft_errors* errors) {
  unsigned char before[kPageSize];
  const size_t size = errors != NULL ? copy_if_readable(before, attr, sizeof before) : 0;
  const int event = (int)syscall(SYS_perf_event_open, attr, pid, cpu, group_fd, flags);
  if (event >= 0 || errors == NULL) return event;
  const struct weft_perf_call call = {before, size, pid, cpu, group_fd, flags, errno, 0, NULL};
  weft_perf_event_explain(&call, errors);
  errno = call.error;
  return event;
}
