// What the rules of perf_event_open look up in /proc and /sys, or ask the kernel.
#pragma once

#include <limits.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <weft/perf_event.h>

// `fallback` if it cannot be read.
int64_t weft_perf_number_in(const char* path, int64_t fallback);
// Thread 0 is the calling one. These return false if the thread is gone.
bool weft_perf_credentials_of(pid_t thread, struct weft_perf_credentials* credentials);
bool weft_perf_descriptor_limit_of(pid_t thread, uint64_t* limit);
bool weft_perf_shares_process_ids(pid_t thread);

enum weft_perf_descriptor { WEFT_PERF_UNSEEN, WEFT_PERF_CLOSED, WEFT_PERF_EVENT, WEFT_PERF_OTHER_FILE };
enum weft_perf_descriptor weft_perf_descriptor_of(pid_t thread, int descriptor, char file[PATH_MAX]);

int64_t weft_perf_last_cpu(void);

// The performance monitoring unit that serves a type of event.
struct weft_perf_unit {
  char name[NAME_MAX + 1];  // empty if there is none
  bool counts_whole_cpus_only;
  int64_t most_precise;  // -1 if it does not say
};
struct weft_perf_unit weft_perf_unit_for(uint32_t type);

// The errno that the kernel finds in the attributes and flags themselves, or 0. No event is opened.
int weft_perf_ask(struct perf_event_attr attr, unsigned long flags);
// Of the perf_event_attr that the running kernel knows; 0 if it will not say.
uint32_t weft_perf_kernel_attr_size(void);
