// Counts and times the calls of one kernel function. The two programs read nothing of their context, so
// that copies of them can be loaded as fentry and fexit or as kprobes.
#include "features/calls/bpf/call_counters.h"
#include "kernel/bpf/process_filter.h"

#define WEFT_BARRIER() asm volatile("" ::: "memory")

struct weft_call_control weft_control;
const volatile struct weft_call_stack weft_new_stack = {.is_busy = 1};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1 << 13);
  __type(key, __u32);
  __type(value, struct weft_call_stack);
} weft_stacks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1 << 16);
  __type(key, struct weft_arc_key);
  __type(value, struct weft_arc);
} weft_arcs SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} weft_ring SEC(".maps");

// The compiler must not compute with the placeholder.
static __always_inline __u32 own_function(void* context) {
  __u64 function;
  asm volatile("%0 = %1" : "=r"(function) : "i"(WEFT_FUNCTION_PLACEHOLDER));
  return function != 0 ? function : bpf_get_attach_cookie(context);
}

static __always_inline __u32 index_of(__u32 function) { return (function - 1) % WEFT_CALLED_FUNCTIONS; }

static __always_inline void count(__u64* counter, __u64 amount) { __sync_fetch_and_add(counter, amount); }

static __always_inline struct weft_arc* find_arc(__u32 caller, __u32 callee) {
  const struct weft_arc_key key = {caller, callee};
  struct weft_arc* arc = bpf_map_lookup_elem(&weft_arcs, &key);
  if (arc) return arc;
  const struct weft_arc zero = {};
  bpf_map_update_elem(&weft_arcs, &key, &zero, BPF_NOEXIST);
  arc = bpf_map_lookup_elem(&weft_arcs, &key);
  return arc ? arc : &weft_control.without_caller[index_of(callee)];
}

static __always_inline struct weft_open_call* call_at(struct weft_call_stack* stack, __u32 depth) {
  asm volatile("" : "+r"(depth));  // or the mask is dropped, and the verifier cannot see the bound
  return &stack->calls[depth % WEFT_CALL_DEPTH];
}

static __always_inline bool is_open(const struct weft_call_stack* stack, __u32 function) {
  for (__u32 depth = 0; depth < WEFT_CALL_DEPTH && depth < stack->depth; depth++)
    if (stack->calls[depth].function == function) return true;
  return false;
}

static __always_inline bool take(struct weft_call_stack* stack) {
  if (stack->is_busy) return false;
  stack->is_busy = 1;
  WEFT_BARRIER();
  return true;
}

static __always_inline void give_back(struct weft_call_stack* stack, __u32 tid) {
  WEFT_BARRIER();
  if (stack->depth == 0) {
    bpf_map_delete_elem(&weft_stacks, &tid);
  } else {
    stack->is_busy = 0;
  }
}

static __always_inline struct weft_call_stack* take_or_make_stack(__u32 tid) {
  struct weft_call_stack* stack = bpf_map_lookup_elem(&weft_stacks, &tid);
  if (stack) return take(stack) ? stack : 0;
  if (bpf_map_update_elem(&weft_stacks, &tid, (const void*)&weft_new_stack, BPF_NOEXIST) != 0) return 0;
  return bpf_map_lookup_elem(&weft_stacks, &tid);
}

SEC("raw_tp")
int weft_on_entry(void* context) {
  if (!weft_control.is_active || !weft_watches_current()) return 0;
  const __u32 function = own_function(context);
  const __u32 tid = bpf_get_current_pid_tgid();
  struct weft_call_stack* stack = take_or_make_stack(tid);
  if (!stack) {
    count(&weft_control.without_caller[index_of(function)].calls, 1);
    count(&weft_control.too_deep, 1);
    return 0;
  }
  const __u32 depth = stack->depth;
  const __u32 caller = depth != 0 ? call_at(stack, depth - 1)->function : 0;
  count(&find_arc(caller, function)->calls, 1);
  if (depth >= WEFT_CALL_DEPTH) {
    stack->excess++;
    count(&weft_control.too_deep, 1);
  } else {
    const bool is_outermost = !is_open(stack, function);
    *call_at(stack, depth) = (struct weft_open_call){bpf_ktime_get_ns(), 0, caller, function, is_outermost};
    WEFT_BARRIER();
    stack->depth = depth + 1;
  }
  give_back(stack, tid);
  return 0;
}

static __always_inline const struct weft_open_call* pop(struct weft_call_stack* stack) {
  return call_at(stack, --stack->depth);
}

static __always_inline void record(__u64 ids, __u32 function, __u64 now, __u64 duration) {
  struct weft_finished_call call = {now, duration, ids >> 32, ids, function};
  if (bpf_ringbuf_output(&weft_ring, &call, sizeof call, BPF_RB_NO_WAKEUP) != 0)
    count(&weft_control.lost_ring_full, 1);
}

// The kernel may have missed the returns of calls above this one.
static __always_inline void finish(struct weft_call_stack* stack, __u64 ids, __u32 function, __u64 now) {
  const struct weft_open_call* call = pop(stack);
  for (int missed = 0; missed < WEFT_CALL_DEPTH && call->function != function && stack->depth != 0;
       missed++) {
    count(&weft_control.unwound, 1);
    call = pop(stack);
  }
  const __u64 duration = now - call->started;
  struct weft_arc* arc = find_arc(call->caller, function);
  count(&arc->self, duration - call->in_callees);
  if (call->is_outermost) count(&arc->total, duration);
  if (stack->depth != 0) call_at(stack, stack->depth - 1)->in_callees += duration;
  if (weft_control.has_timeline) record(ids, function, now, duration);
}

SEC("raw_tp")
int weft_on_exit(void* context) {
  if (!weft_control.is_active) return 0;
  const __u32 function = own_function(context);
  const __u64 ids = weft_current_ids();
  if (!weft_watches(weft_pid(ids))) return 0;
  const __u32 tid = bpf_get_current_pid_tgid();
  const __u64 now = bpf_ktime_get_ns();
  struct weft_call_stack* stack = bpf_map_lookup_elem(&weft_stacks, &tid);
  if (!stack || !take(stack)) {
    count(&weft_control.entry_not_seen, 1);
    return 0;
  }
  if (stack->excess != 0 || !is_open(stack, function)) {
    if (stack->excess != 0) stack->excess--;
    count(&weft_control.entry_not_seen, 1);
  } else {
    finish(stack, ids, function, now);
  }
  give_back(stack, tid);
  return 0;
}
