// The BPF side of kernel/process_filter.h. Call ProcessFilter::share_with on an object that includes this.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

// After the kernel's types, which these use.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "kernel/bpf/process_states.h"
#include "kernel/bpf/task_ids.h"

// The kernel keeps its tracing helpers for programs under a licence that is compatible with its own.
char weft_licence[] SEC("license") = "Dual MIT/GPL";

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, WEFT_PROCESS_IDS);
} weft_processes SEC(".maps");

static __always_inline __u8* weft_process_state_at(__u32 process) {
  const __u32 only_key = 0;
  __u8* states = bpf_map_lookup_elem(&weft_processes, &only_key);
  return states ? states + (process & (WEFT_PROCESS_IDS - 1)) : 0;
}

static __always_inline enum weft_process_state weft_state_of(__u32 process) {
  const __u8* state = weft_process_state_at(process);
  return state ? *state : WEFT_UNWATCHED;
}

static __always_inline bool weft_watches(__u32 process) { return weft_state_of(process) == WEFT_WATCHED; }

static __always_inline bool weft_watches_current(void) { return weft_watches(weft_pid(weft_current_ids())); }
