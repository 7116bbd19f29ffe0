// What kernel_locks.bpf.c shares with its reader.
#pragma once

#include <linux/types.h>

// The kernel's LCB_F_ flags.
enum { WEFT_LOCK_SPINS = 1, WEFT_LOCK_MUTEX = 32 };

struct weft_code_range {
  __u64 begin;
  __u64 end;
};

struct weft_lock_settings {
  // The kernel links the functions that wait for locks into these two.
  struct weft_code_range sleeping_code;
  struct weft_code_range spinning_code;
  struct weft_code_range kernel_code;
};

struct weft_lock_state {
  __u64 is_paused;
  __u64 lost;
};

struct weft_lock_key {
  __u64 lock;
  __u64 site;  // a return address, or 0
  __u32 kind;
  __u32 is_mmap_lock;
};

// Times are in nanoseconds.
struct weft_lock_counts {
  __u64 count;
  __u64 holds;
  __u64 hold_total;
  __u64 hold_max;
  __u64 contended;
  __u64 wait_total;
  __u64 wait_max;
  __u64 blocked_others;
  __u64 blocked_others_total;
  __u64 failed_tries;
};
