// What BPF and ptrace capture of a system call, and the plan that tells them what to copy. It is C and C++.
#pragma once

#include <linux/types.h>

enum {
  WEFT_CALL_ARGUMENTS = 6,
  WEFT_CALL_COPIES = 3,
  WEFT_LARGEST_COPY = 1024,
  WEFT_CALL_DATA_SIZE = 3584,  // an element of a BPF hash map must stay below 4096 bytes
  WEFT_MOST_STRINGS = 64,
  WEFT_CALL_PLANS = 1024,
  WEFT_PLAN_OF_UNKNOWN_CALLS = WEFT_CALL_PLANS - 2,
  WEFT_PLAN_OF_32_BIT_CALLS = WEFT_CALL_PLANS - 1,
};

enum weft_copy_method {
  WEFT_COPY_NOTHING = 0,
  WEFT_COPY_STRUCT,
  WEFT_COPY_STRING,
  WEFT_COPY_STRINGS,
  WEFT_COPY_BUFFER,           // as long as the next argument says; at the exit, as the result says
  WEFT_COPY_POLL_LIST,        // the next argument counts its entries
  WEFT_COPY_FILLED_ADDRESS,   // the next argument points to its length
  WEFT_COPY_IO_VECTOR,        // the first buffer
  WEFT_COPY_MESSAGE,          // the first buffer
  WEFT_COPY_LOCK,             // only for those commands of fcntl that take one
  WEFT_COPY_MESSAGE_LENGTHS,  // their sum, for as many messages as the result says
};

struct weft_copy {
  __u8 method;
  __u8 argument : 7;
  __u8 is_at_exit : 1;
  __u16 limit;
};

struct weft_call_plan {
  __u8 is_wanted;
  __u8 changes_descriptors;  // captured even if it is not wanted
  __u8 never_returns;
  __u8 unused;
  struct weft_copy copies[WEFT_CALL_COPIES];
};

struct weft_capture_plan {
  struct weft_call_plan calls[WEFT_CALL_PLANS];
  __u8 wants_only_failures;
  __u8 follows_descriptors;
  __u8 follows_children;
  __u8 unused;
};

enum weft_capture_kind {
  WEFT_CALL_RETURNED = 0,
  WEFT_CALL_UNFINISHED = 1,
  WEFT_CALL_WAITING = 2,
  WEFT_THREAD_FORKED,  // `result` is the child, and the first argument holds CLONE_FILES and CLONE_FS
  WEFT_THREAD_ENDED,
};

enum weft_copy_status { WEFT_NOT_COPIED = 0, WEFT_COPIED, WEFT_COPY_CUT, WEFT_COPY_UNREADABLE };

struct weft_call_head {
  __u64 entry_ns;  // 0 if the entry was not seen
  __u64 time_ns;
  __s64 result;
  __u64 arguments[WEFT_CALL_ARGUMENTS];
  __s32 pid;
  __s32 tid;
  __u32 number;
  __u32 lost_changes;  // so far
  __u32 data_size;
  __u8 kind;
  __u8 is_32_bit;
  __u8 statuses[WEFT_CALL_COPIES];
  __u16 offsets[WEFT_CALL_COPIES];
  __u16 sizes[WEFT_CALL_COPIES];
};

// It is sent without the data that it does not use.
struct weft_call {
  struct weft_call_head head;
  __u8 data[WEFT_CALL_DATA_SIZE];
};

struct weft_capture_counters {
  __u64 lost_ring_full;
  __u64 lost_table_full;
  __u32 lost_changes;  // to descriptors
  __u32 is_stopped;
};

static inline const struct weft_call_plan* weft_plan_of(const struct weft_capture_plan* plan, __u64 number,
                                                        __u8 is_32_bit) {
  if (number > WEFT_PLAN_OF_UNKNOWN_CALLS) number = WEFT_PLAN_OF_UNKNOWN_CALLS;
  if (is_32_bit) number = WEFT_PLAN_OF_32_BIT_CALLS;
  __asm__("" : "+r"(number));  // the verifier must see the mask
  return &plan->calls[number & (WEFT_CALL_PLANS - 1)];
}

static inline int weft_is_wanted(const struct weft_capture_plan* plan, const struct weft_call_plan* call_plan,
                                 const struct weft_call_head* head) {
  const int has_failed = head->kind == WEFT_CALL_RETURNED && head->result < 0 && head->result >= -4095;
  return call_plan->is_wanted && (has_failed || !plan->wants_only_failures);
}
