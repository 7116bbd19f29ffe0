/* perf_event_open that says why it failed. Link with `pkg-config --libs weft-errors`.
 *
 * The cause is one record, of the library's own catalogue. It has `errno`, and `evidence`: "observed" if the
 * rule was seen to be broken, "inferred" if it is what the errno leaves. Most name an `attribute`, and a
 * number past its limit is in `value` and `limit`. */
#ifndef WEFT_PERF_EVENT_H
#define WEFT_PERF_EVENT_H

#include <sys/types.h>
#include <weft/errors.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct perf_event_attr;

/* As the system call. After a failure it adds to `errors`, which has been started or is NULL, and keeps
 * errno. */
int weft_perf_event_open(struct perf_event_attr* attr, pid_t pid, int cpu, int group_fd, unsigned long flags,
                         struct weft_errors* errors);

struct weft_perf_credentials {
  uid_t uid;             /* real */
  uint64_t capabilities; /* effective, and 0 inside a user namespace */
};

/* A call that has failed, in any process. */
struct weft_perf_call {
  const void* attr; /* as it was before the call; the kernel may change its `size` */
  size_t attr_size; /* how many bytes of it are there */
  pid_t pid;
  int cpu;
  int group_fd;
  unsigned long flags;
  int error;    /* its errno */
  pid_t caller; /* a thread, whose descriptors and limits are looked up in /proc; 0 for this one */
  const struct weft_perf_credentials* credentials; /* NULL to look them up too */
};

/* It asks the kernel about single attributes, with calls that cannot succeed. It opens no event. */
enum weft_errors_state weft_perf_event_explain(const struct weft_perf_call* call, struct weft_errors* errors);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
