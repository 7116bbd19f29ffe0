// Keeps each thread's call from its entry, and sends it at its exit.
#include <asm/unistd_64.h>
#include <linux/sched.h>

#include "capture/bpf/syscall_reading.h"

const volatile struct weft_capture_plan weft_plan;

// The compiler must not see that it is the plan, which it takes for all zeros.
WEFT_INLINE const struct weft_capture_plan* whole_plan(void) {
  const struct weft_capture_plan* plan = (const struct weft_capture_plan*)&weft_plan;
  WEFT_PIN(plan);
  return plan;
}

struct weft_capture_counters weft_counters;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} weft_ring SEC(".maps");

// By the kernel's own thread id. The kind of a call is WEFT_CALL_UNFINISHED from its entry to its exit.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1 << 16);
  __type(key, __u32);
  __type(value, struct weft_call);
} weft_calls SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct weft_call);
} weft_blank_call SEC(".maps");

WEFT_INLINE struct weft_call* add_thread(__u32 tid) {
  const __u32 only_key = 0;
  const struct weft_call* blank = bpf_map_lookup_elem(&weft_blank_call, &only_key);
  if (blank) bpf_map_update_elem(&weft_calls, &tid, blank, BPF_ANY);
  return bpf_map_lookup_elem(&weft_calls, &tid);
}

WEFT_INLINE void count_loss(__u64* counter, bool is_wanted, bool changes_descriptors) {
  if (is_wanted) __sync_fetch_and_add(counter, 1);
  if (changes_descriptors) __sync_fetch_and_add(&weft_counters.lost_changes, 1);
}

WEFT_INLINE void send_call(struct weft_call* call, const struct weft_call_plan* plan) {
  const bool is_wanted = weft_is_wanted(whole_plan(), plan, &call->head);
  __u64 size = call->head.data_size;
  WEFT_PIN(size);
  if ((!is_wanted && !plan->changes_descriptors) || size > WEFT_CALL_DATA_SIZE) return;
  call->head.lost_changes = weft_counters.lost_changes;
  if (bpf_ringbuf_output(&weft_ring, call, sizeof call->head + size, BPF_RB_NO_WAKEUP) == 0) return;
  count_loss(&weft_counters.lost_ring_full, is_wanted, plan->changes_descriptors);
}

WEFT_INLINE void send_news(struct task_struct* task, __u8 kind, __s64 child, __u64 shared) {
  if (!weft_plan.follows_descriptors) return;
  struct weft_call_head head;
  __builtin_memset(&head, 0, sizeof head);
  head.time_ns = bpf_ktime_get_ns();
  head.result = child;
  head.arguments[0] = shared;
  const __u64 ids = weft_ids_of(task);
  head.pid = weft_pid(ids);
  head.tid = weft_tid(ids);
  head.lost_changes = weft_counters.lost_changes;
  head.kind = kind;
  if (bpf_ringbuf_output(&weft_ring, &head, sizeof head, BPF_RB_NO_WAKEUP) == 0) return;
  __sync_fetch_and_add(&weft_counters.lost_changes, 1);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(weft_on_enter, struct pt_regs* regs, long id) {
  const __u64 ids = weft_current_ids();
  const __u32 number = id;
  const enum weft_process_state state = weft_state_of(weft_pid(ids));
  if (state == WEFT_UNWATCHED || state == WEFT_HAS_LEFT || weft_counters.is_stopped) return 0;
  // Of a launched command's attempts, only the one that succeeds has its exit watched.
  if (state == WEFT_AWAITS_EXEC && number != __NR_execve) return 0;
  const __u8 is_32_bit = is_in_32_bit_call();
  const struct weft_call_plan* plan = weft_plan_of(whole_plan(), number, is_32_bit);
  if (!plan->is_wanted && !plan->changes_descriptors) return 0;

  const __u32 tid = bpf_get_current_pid_tgid();
  struct weft_call* call = bpf_map_lookup_elem(&weft_calls, &tid);
  if (!call) call = add_thread(tid);
  if (!call) {
    // Another call is counted at its exit.
    if (plan->never_returns) count_loss(&weft_counters.lost_table_full, true, false);
    return 0;
  }
  begin(call, ids, regs, number, is_32_bit);
  for (int index = 0; index < WEFT_CALL_COPIES && plan->copies[index].method != WEFT_COPY_NOTHING; index++) {
    if (!plan->copies[index].is_at_exit) copy_argument(call, plan->copies[index], index);
  }
  call->head.time_ns = call->head.entry_ns = bpf_ktime_get_ns();
  call->head.kind = WEFT_CALL_UNFINISHED;
  if (plan->never_returns) {
    send_call(call, plan);
    call->head.kind = WEFT_CALL_RETURNED;
  }
  return 0;
}

// For a call that began before tracing, or that seccomp answered. Its registers still hold its arguments.
WEFT_INLINE struct weft_call* begin_late(struct weft_call* call, __u64 ids, struct pt_regs* regs,
                                         long result) {
  const __u32 number = regs->orig_ax;
  const __u8 is_32_bit = is_in_32_bit_call();
  const struct weft_call_plan* plan = weft_plan_of(whole_plan(), number, is_32_bit);
  // rt_sigreturn leaves -1 for its number.
  if ((__s32)number < 0 || (!plan->is_wanted && !plan->changes_descriptors)) return 0;
  // A new thread starts by returning from its parent's call. For 32 bits, these are fork, clone and vfork.
  const bool forks = is_32_bit ? number == 2 || number == 120 || number == 190
                               : number == __NR_fork || number == __NR_clone || number == __NR_vfork;
  if (result == 0 && (forks || number == __NR_clone3)) return 0;
  if (!call) call = add_thread(bpf_get_current_pid_tgid());
  if (call) begin(call, ids, regs, number, is_32_bit);
  if (!call) count_loss(&weft_counters.lost_table_full, plan->is_wanted, plan->changes_descriptors);
  return call;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(weft_on_exit, struct pt_regs* regs, long result) {
  const __u64 ids = weft_current_ids();
  if (!weft_watches(weft_pid(ids)) || weft_counters.is_stopped) return 0;
  const __u32 tid = bpf_get_current_pid_tgid();
  struct weft_call* call = bpf_map_lookup_elem(&weft_calls, &tid);
  if (!call || call->head.kind != WEFT_CALL_UNFINISHED) call = begin_late(call, ids, regs, result);
  if (!call) return 0;

  call->head.kind = WEFT_CALL_RETURNED;
  call->head.time_ns = bpf_ktime_get_ns();
  call->head.result = call->head.is_32_bit ? (__s32)result : result;
  const struct weft_call_plan* plan = weft_plan_of(whole_plan(), call->head.number, call->head.is_32_bit);
  // After an exec, the arguments point into memory that is gone.
  const bool has_executed =
      result == 0 && (call->head.number == __NR_execve || call->head.number == __NR_execveat);
  for (int index = 0; index < WEFT_CALL_COPIES && plan->copies[index].method != WEFT_COPY_NOTHING; index++) {
    if (has_executed || !weft_is_due_at_exit(call, &plan->copies[index], index)) continue;
    copy_argument(call, plan->copies[index], index);
  }
  send_call(call, plan);
  return 0;
}

// What could not be read at the entry of an exec is taken from the new program.
WEFT_INLINE void complete_exec(struct weft_call* call, struct linux_binprm* program) {
  enum { kPath, kArguments };
  __u64 offset = call->head.data_size;
  WEFT_PIN(offset);
  if (call->head.statuses[kPath] == WEFT_COPY_UNREADABLE && offset <= WEFT_LAST_COPY_OFFSET) {
    const long length =
        bpf_probe_read_kernel_str(call->data + offset, WEFT_LARGEST_COPY + 1, program->filename);
    if (length <= 0) return;
    call->head.statuses[kPath] = length > WEFT_LARGEST_COPY ? WEFT_COPY_CUT : WEFT_COPIED;
    call->head.offsets[kPath] = offset;
    call->head.sizes[kPath] = length - 1;
    call->head.data_size = offset + length - 1;
  }
  if (call->head.statuses[kArguments] != WEFT_COPY_UNREADABLE) return;
  // The new stack starts with their count. The last register is no argument of either kind of exec.
  const struct weft_copy copy = {.method = WEFT_COPY_STRINGS, .argument = WEFT_CALL_ARGUMENTS - 1};
  call->head.arguments[WEFT_CALL_ARGUMENTS - 1] = program->p + sizeof(__u64);
  copy_argument(call, copy, kArguments);
}

// Its process is no longer watched, so the call's exit will not be seen.
WEFT_INLINE void end_with_exec(struct weft_call* call, __u32 key) {
  if (call->head.kind == WEFT_CALL_UNFINISHED) {
    call->head.kind = WEFT_CALL_RETURNED;
    call->head.time_ns = bpf_ktime_get_ns();
    call->head.result = 0;
    send_call(call, weft_plan_of(whole_plan(), call->head.number, call->head.is_32_bit));
  }
  bpf_map_delete_elem(&weft_calls, &key);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(weft_on_exec, struct task_struct* task, int old_id, struct linux_binprm* program) {
  const enum weft_process_state state = weft_state_of(weft_pid(weft_ids_of(task)));
  if (state == WEFT_UNWATCHED) return 0;
  const __u32 old_tid = old_id;
  const __u32 tid = task->pid;
  struct weft_call* call = bpf_map_lookup_elem(&weft_calls, &old_tid);
  if (!call) return 0;
  if (call->head.kind == WEFT_CALL_UNFINISHED) complete_exec(call, program);
  if (state == WEFT_HAS_LEFT) return end_with_exec(call, old_tid), 0;
  if (tid == old_tid) return 0;
  bpf_map_update_elem(&weft_calls, &tid, call, BPF_ANY);
  bpf_map_delete_elem(&weft_calls, &old_tid);
  return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(weft_on_fork, struct task_struct* parent, struct task_struct* child) {
  if (!weft_watches(weft_pid(weft_ids_of(parent))) ||
      (child->tgid != parent->tgid && !weft_plan.follows_children))
    return 0;
  send_news(parent, WEFT_THREAD_FORKED, weft_tid(weft_ids_of(child)),
            (child->files == parent->files ? CLONE_FILES : 0) | (child->fs == parent->fs ? CLONE_FS : 0));
  return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(weft_on_end, struct task_struct* task) {
  if (weft_state_of(weft_pid(weft_ids_of(task))) == WEFT_UNWATCHED || weft_counters.is_stopped) return 0;
  const __u32 tid = task->pid;
  bpf_map_delete_elem(&weft_calls, &tid);
  send_news(task, WEFT_THREAD_ENDED, 0, 0);
  return 0;
}
