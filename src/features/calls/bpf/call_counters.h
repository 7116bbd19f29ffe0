// What calls.bpf.c keeps, for itself and for its reader.
#pragma once

#include <linux/types.h>

enum {
  WEFT_CALL_DEPTH = 64,
  WEFT_CALLED_FUNCTIONS = 1 << 17,  // their ids are from 1 to this
  // Stands in the programs for the function's id. Each function gets a copy with its own, or a batch of them
  // one with 0.
  WEFT_FUNCTION_PLACEHOLDER = 0x7ca11ed,
};

struct weft_arc_key {
  __u32 caller;
  __u32 callee;
};

// Nanoseconds, of what has ended.
struct weft_arc {
  __u64 calls;
  __u64 self;
  __u64 total;
};

struct weft_open_call {
  __u64 started;
  __u64 in_callees;
  __u32 caller;
  __u32 function : 31;
  __u32 is_outermost : 1;
};

// A thread has one for as long as it is in a probed function.
struct weft_call_stack {
  __u32 depth;
  __u32 excess;   // open calls that found it full
  __u64 is_busy;  // an interrupt that finds this leaves it alone
  struct weft_open_call calls[WEFT_CALL_DEPTH];
};

struct weft_finished_call {
  __u64 time_ns;
  __u64 duration_ns;
  __s32 pid;
  __s32 tid;
  __u64 function;
};

struct weft_call_control {
  __u32 is_active;
  __u32 has_timeline;
  __u64 lost_ring_full;
  __u64 unwound;
  __u64 entry_not_seen;
  __u64 too_deep;
  // For the calls whose arc found no room.
  struct weft_arc without_caller[WEFT_CALLED_FUNCTIONS];
};
