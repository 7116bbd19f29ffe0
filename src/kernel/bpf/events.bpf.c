// The kernel events of `-k`, and the counters behind $offcpu and its like. A program's name starts with its
// category's.
#include "kernel/bpf/events_requests.h"

enum { VDSO_SIZE = 4 << 12 };
enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11 };

static __always_inline void emit_with(struct weft_kernel_thread_* facts, const struct event* event,
                                      enum weft_category category, enum weft_kernel_event_kind kind,
                                      __u64 value) {
  put_in_ring(event, category, kind);
  put_in_view(facts, event, kind, value);
}

static __always_inline enum weft_task_state name_state(unsigned state) {
  if ((state & TASK_DEAD) != 0) return WEFT_DEAD;
  if ((state & TASK_TRACED) != 0) return WEFT_TRACED;
  if ((state & TASK_STOPPED) != 0) return WEFT_STOPPED;
  if ((state & TASK_UNINTERRUPTIBLE) != 0) return WEFT_UNINTERRUPTIBLE;
  return state != 0 ? WEFT_SLEEPING : WEFT_RUNNABLE;
}

// A kernel can leave its programs out while certain tasks run, and not count that. What has happened to a
// thread since its last switch shows it.
static __always_inline void count_not_shown(struct thread_state* state, __s32 tid, __u64 switches) {
  const __u64 wakeups = records(WEFT_SCHED) && state->awaits_wakeup && !state->was_woken;
  state->awaits_switch_in = state->awaits_wakeup = state->was_woken = false;
  if (switches + wakeups == 0 || !is_still_true(state->off_cpu_since, tid, WEFT_SCHED)) return;
  struct weft_ring* ring = ring_of(tid);
  if (!ring) return;
  __sync_fetch_and_add(&ring->switches_not_shown, switches);
  __sync_fetch_and_add(&ring->wakeups_not_shown, wakeups);
}

static __always_inline void switch_out(struct task_struct* current, __u64 ids, unsigned task_state,
                                       __u64 now) {
  struct event event = {.pid = weft_pid(ids), .tid = weft_tid(ids), .time_ns = now};
  struct thread_state* state = state_of(event.tid, WEFT_SCHED);
  if (!state) return;
  if (state->awaits_switch_in) count_not_shown(state, event.tid, 1);
  state->awaits_switch_in = (task_state & TASK_DEAD) == 0;
  // With a signal pending, it has been made runnable again without a wake-up.
  state->awaits_wakeup = state->awaits_switch_in && task_state != 0 && current->__state != 0;
  state->off_cpu_since = now;
  struct weft_kernel_thread_* facts = own_facts(current, state);
  if (facts) facts->counters.switches++;
  if (records(WEFT_SCHED)) {
    read_stamp(current, &event.stamp);
    state->at_switch = event.stamp;
    event.values.change.cpu = bpf_get_smp_processor_id();
    event.values.change.reason = task_state == 0 ? WEFT_PREEMPTED : WEFT_BLOCKED;
    event.values.change.state = name_state(task_state);
    emit_with(facts, &event, WEFT_SCHED, WEFT_KERNEL_SWITCH_OUT, task_state == 0);
  }
}

static __always_inline void switch_in(__u64 ids, __u64 now) {
  struct event event = {.pid = weft_pid(ids), .tid = weft_tid(ids), .time_ns = now};
  struct thread_state* state = known_state(event.tid);
  if (state && is_still_true(state->off_cpu_since, event.tid, WEFT_SCHED)) {
    event.values.change.off_cpu = now - state->off_cpu_since;
    event.stamp = state->at_switch;
  }
  if (state) count_not_shown(state, event.tid, 0);
  struct weft_kernel_thread_* facts = facts_of(event.pid, state);
  if (facts) facts->counters.off_cpu_ns += event.values.change.off_cpu;
  if (!records(WEFT_SCHED)) return;
  event.values.change.cpu = bpf_get_smp_processor_id();
  emit_with(facts, &event, WEFT_SCHED, WEFT_KERNEL_SWITCH_IN, event.values.change.off_cpu);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(sched_switch, bool is_preempted, struct task_struct* from, struct task_struct* to,
             unsigned state) {
  const __u64 from_ids = ids_even_after_end(from);
  const __u64 to_ids = ids_even_after_end(to);
  const bool watches_from = weft_watches(weft_pid(from_ids));
  const bool watches_to = weft_watches(weft_pid(to_ids));
  if (!watches_from && !watches_to) return 0;
  const __u64 now = bpf_ktime_get_ns();
  if (watches_from) switch_out(from, from_ids, is_preempted ? 0 : state, now);
  if (watches_to) switch_in(to_ids, now);
  return 0;
}

// A switch runs in the task that leaves, so the kernel may have left its program out. This runs in the one
// that has come, since Linux 6.16.
SEC("tp_btf/sched_exit_tp")
int BPF_PROG(sched_resume, bool has_switched) {
  const __u64 ids = has_switched ? weft_current_ids() : 0;
  if (!weft_watches(weft_pid(ids))) return 0;
  const struct thread_state* state = known_state(weft_tid(ids));
  if (state && state->awaits_switch_in && is_still_true(state->off_cpu_since, weft_tid(ids), WEFT_SCHED))
    switch_in(ids, bpf_ktime_get_ns());
  return 0;
}

// The kernel has no later tracepoint that every thread passes, whatever the categories.
SEC("tp_btf/sched_process_free")
int BPF_PROG(always_forget_thread, struct task_struct* task) {
  const __s32 tid = weft_tid(ids_even_after_end(task));
  if (CONFIG_WEFT_PID_NAMESPACE != 0) {
    const __u64 key = number_of(task);
    bpf_map_delete_elem(&weft_last_ids, &key);
  }
  const struct thread_state* state = known_state(tid);
  if (state && state->has_ended) bpf_map_delete_elem(&weft_threads, &tid);
  return 0;
}

// This comes before the keeper hears of the end, and gives the thread's place to another.
SEC("tp_btf/sched_process_exit")
int BPF_PROG(always_end_thread, struct task_struct* task) {
  const __u64 ids = weft_ids_of(task);
  if (!weft_watches(weft_pid(ids))) return 0;
  if (CONFIG_WEFT_PID_NAMESPACE != 0) {
    const __u64 key = number_of(task);
    bpf_map_update_elem(&weft_last_ids, &key, &ids, BPF_ANY);
  }
  struct thread_state* state = state_of(weft_tid(ids), WEFT_SCHED);
  if (!state) return 0;
  struct weft_kernel_thread_* facts = facts_of(weft_pid(ids), state);
  state->has_ended = true;
  state->place = 0;
  if (!facts) return 0;
  facts->thread_pointer = 0;
  facts->counters = (struct weft_kernel_counters){};
  facts->events_before = facts->events_begun;
  return 0;
}

// A thread that is not the first takes the first one's id, and nothing of the old program counts any more.
SEC("tp_btf/sched_process_exec")
int BPF_PROG(always_exec, struct task_struct* task, __s32 old_tid) {
  const __u64 ids = weft_ids_of(task);
  if (!weft_watches(weft_pid(ids))) return 0;
  struct thread_state* state = state_of(weft_tid(ids), WEFT_SCHED);
  if (!state) return 0;
  *state = (struct thread_state){};
  // `old_tid` is the kernel's own id. In a namespace, the old state stays until its id is used again.
  if (CONFIG_WEFT_PID_NAMESPACE == 0 && old_tid != task->pid) bpf_map_delete_elem(&weft_threads, &old_tid);
  return 0;
}

static __always_inline bool note_cause(bool is_thread, struct event* event) {
  event->values.cause.by = is_thread ? WEFT_BY_THREAD : WEFT_BY_INTERRUPT;
  if (!is_thread) return false;
  const __u64 ids = ids_even_after_end(bpf_get_current_task_btf());
  event->values.cause.pid = weft_pid(ids);
  event->values.cause.tid = weft_tid(ids);
  bpf_get_current_comm(event->values.cause.name, sizeof event->values.cause.name);
  return true;
}

static __always_inline int wake(const void* context, struct task_struct* task) {
  const __u64 ids = weft_ids_of(task);
  if (!weft_watches(weft_pid(ids))) return 0;
  struct event event = event_for(weft_pid(ids), weft_tid(ids));
  struct thread_state* state = known_state(event.tid);
  if (state) state->was_woken = true;
  const __u32 form =
      note_cause(!is_in_interrupt(context), &event) ? WEFT_KERNEL_WAKEUP : WEFT_WAKEUP_BY_INTERRUPT;
  emit_as(form, &event, WEFT_SCHED, WEFT_KERNEL_WAKEUP,
          event.values.cause.pid == event.pid ? event.values.cause.tid : 0);
  return 0;
}

// Unlike sched_wakeup, this runs in the waker.
SEC("tp_btf/sched_waking")
int BPF_PROG(sched_wake, struct task_struct* task) { return wake(ctx, task); }

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(sched_wake_new, struct task_struct* task) { return wake(ctx, task); }

// Its id may have been that of a thread whose state is still there.
SEC("tp_btf/sched_process_fork")
int BPF_PROG(always_begin_thread, struct task_struct* parent, struct task_struct* child) {
  const __s32 tid = CONFIG_WEFT_PID_NAMESPACE != 0 ? weft_tid(weft_ids_of(child)) : 0;
  if (tid != 0) bpf_map_delete_elem(&weft_threads, &tid);
  return 0;
}

// The keeper steps a thread through calls of its own, at an instruction that it borrows from the vDSO.
static __always_inline bool is_keepers_call(struct task_struct* current, struct pt_regs* registers) {
  if (settings.slot_size == 0 || (current->thread_info.syscall_work & SYSCALL_WORK_SYSCALL_TRACE) == 0)
    return false;
  return registers->ip - (__u64)BPF_CORE_READ(current, mm, context.vdso) < VDSO_SIZE;
}

static __always_inline __s32 call_number(struct task_struct* current, __u32 number) {
  return (__s32)((current->thread_info.status & TS_COMPAT) != 0 ? number | WEFT_32_BIT_CALL : number);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(syscalls_enter, struct pt_regs* registers, long number) {
  const __u64 ids = weft_current_ids();
  if (!weft_watches(weft_pid(ids))) return 0;
  struct task_struct* current = bpf_get_current_task_btf();
  if (is_keepers_call(current, registers)) return 0;
  struct thread_state* state = state_of(weft_tid(ids), WEFT_SYSCALLS);
  if (!state) return 0;
  struct weft_kernel_thread_* facts = own_facts(current, state);
  if (facts) facts->counters.syscalls++;
  if (!records(WEFT_SYSCALLS)) return 0;
  struct event event = own_event(current);
  state->call = event.values.call.number = call_number(current, number);
  state->at_call = event.stamp;
  state->in_call_since = event.time_ns;
  emit_with(facts, &event, WEFT_SYSCALLS, WEFT_KERNEL_SYSCALL_ENTER, state->call);
  return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(syscalls_exit, struct pt_regs* registers, long result) {
  const __u64 ids = weft_current_ids();
  if (!weft_watches(weft_pid(ids))) return 0;
  struct task_struct* current = bpf_get_current_task_btf();
  if (is_keepers_call(current, registers)) return 0;
  struct thread_state* state = state_of(weft_tid(ids), WEFT_SYSCALLS);
  if (!state) return 0;
  struct event event = event_for(weft_pid(ids), weft_tid(ids));
  event.values.call.result = result;
  if (is_still_true(state->in_call_since, event.tid, WEFT_SYSCALLS)) {
    event.values.call.number = state->call;
    event.stamp = state->at_call;
    state->in_call_since = 0;
  } else {
    event.values.call.number = call_number(current, registers->orig_ax);
    read_stamp(current, &event.stamp);
  }
  emit_with(own_facts(current, state), &event, WEFT_SYSCALLS, WEFT_KERNEL_SYSCALL_EXIT, result);
  return 0;
}

static __always_inline int fault(__u64 address, unsigned long code, bool in_kernel) {
  const __u64 ids = weft_current_ids();
  if (!weft_watches(weft_pid(ids))) return 0;
  struct task_struct* current = bpf_get_current_task_btf();
  // These are not served. Some are the reads of BPF programs.
  if (in_kernel && (current->pagefault_disabled != 0 || (__s64)address < 0)) return 0;
  const __u64 slot = current->thread.gsbase;
  if (slot != 0 && address - slot < settings.slot_size) return 0;
  struct weft_kernel_thread_* facts =
      settings.serves_facts ? own_facts(current, state_of(weft_tid(ids), WEFT_FAULTS)) : 0;
  if (facts) facts->counters.faults++;
  if (!records(WEFT_FAULTS)) return 0;
  struct event event = own_event(current);
  event.values.fault.address = address;
  event.values.fault.access = (code & X86_PF_INSTR) != 0   ? WEFT_EXECUTE
                              : (code & X86_PF_WRITE) != 0 ? WEFT_WRITE
                                                           : WEFT_READ;
  event.values.fault.in_kernel = in_kernel;
  emit_with(facts, &event, WEFT_FAULTS, WEFT_KERNEL_PAGE_FAULT, address);
  return 0;
}

SEC("tp_btf/page_fault_user")
int BPF_PROG(faults_user, unsigned long address, struct pt_regs* registers, unsigned long code) {
  return fault(address, code, false);
}

SEC("tp_btf/page_fault_kernel")
int BPF_PROG(faults_kernel, unsigned long address, struct pt_regs* registers, unsigned long code) {
  return fault(address, code, true);
}

static __always_inline int interrupt(__u32 form, enum weft_kernel_event_kind kind, __u32 number,
                                     struct irqaction* action) {
  if (!weft_watches_current()) return 0;
  struct event event = own_event(bpf_get_current_task_btf());
  event.values.irq.number = number;
  if (action) {
    bpf_probe_read_kernel_str(event.values.irq.name, sizeof event.values.irq.name,
                              BPF_CORE_READ(action, name));
  }
  emit_as(form, &event, WEFT_IRQ, kind, 0);
  return 0;
}

SEC("tp_btf/irq_handler_entry")
int BPF_PROG(irq_enter, int number, struct irqaction* action) {
  return interrupt(WEFT_KERNEL_IRQ_ENTER, WEFT_KERNEL_IRQ_ENTER, number, action);
}

SEC("tp_btf/irq_handler_exit")
int BPF_PROG(irq_exit, int number, struct irqaction* action) {
  return interrupt(WEFT_KERNEL_IRQ_EXIT, WEFT_KERNEL_IRQ_EXIT, number, action);
}

SEC("tp_btf/softirq_entry")
int BPF_PROG(irq_enter_soft, unsigned number) {
  return interrupt(WEFT_KERNEL_SOFTIRQ_ENTER, WEFT_KERNEL_SOFTIRQ_ENTER, number, 0);
}

SEC("tp_btf/softirq_exit")
int BPF_PROG(irq_exit_soft, unsigned number) {
  return interrupt(WEFT_KERNEL_SOFTIRQ_EXIT, WEFT_KERNEL_SOFTIRQ_EXIT, number, 0);
}

// The processor's own interrupts, which have no device and no number.
#define VECTOR_PROGRAMS(name, vector)                                                                        \
  SEC("tp_btf/" #name "_entry")                                                                              \
  int irq_enter_##name(void* ctx) { return interrupt(WEFT_VECTOR_ENTER, WEFT_KERNEL_IRQ_ENTER, vector, 0); } \
  SEC("tp_btf/" #name "_exit")                                                                               \
  int irq_exit_##name(void* ctx) { return interrupt(WEFT_VECTOR_EXIT, WEFT_KERNEL_IRQ_EXIT, vector, 0); }

VECTOR_PROGRAMS(local_timer, WEFT_LOCAL_TIMER)
VECTOR_PROGRAMS(reschedule, WEFT_RESCHEDULE)
VECTOR_PROGRAMS(call_function, WEFT_CALL_FUNCTION)
VECTOR_PROGRAMS(call_function_single, WEFT_CALL_FUNCTION)

static __always_inline bool is_of_an_instruction(int signal) {
  return signal == SIGILL || signal == SIGTRAP || signal == SIGBUS || signal == SIGFPE || signal == SIGSEGV;
}

// A trap site calls the keeper with an int3, and the keeper sends SIGTRAP to give back a thread that it has
// borrowed.
static __always_inline bool is_wefts_trap(struct task_struct* task, int signal, __s32 sender) {
  if (settings.slot_size == 0 || signal != SIGTRAP) return false;
  if (sender == task->pid) return (long)user_registers(task)->orig_ax == -1;
  return sender == task->parent->pid && sender != task->real_parent->pid;
}

SEC("tp_btf/signal_generate")
int BPF_PROG(signals_send, int signal, void* details, struct task_struct* task) {
  const __u64 ids = weft_ids_of(task);
  if (!weft_watches(weft_pid(ids))) return 0;
  const __s32 sender = (__s32)bpf_get_current_pid_tgid();
  if (is_wefts_trap(task, signal, sender)) return 0;
  struct event event = event_for(weft_pid(ids), weft_tid(ids));
  if (sender == task->pid) read_stamp(bpf_get_current_task_btf(), &event.stamp);
  event.values.cause.signal = signal;
  const bool is_thread = (sender == task->pid && is_of_an_instruction(signal)) || !is_in_interrupt(ctx);
  const __u32 form = note_cause(is_thread, &event) ? WEFT_KERNEL_SIGNAL_SENT : WEFT_SIGNAL_SENT_BY_INTERRUPT;
  emit_as(form, &event, WEFT_SIGNALS, WEFT_KERNEL_SIGNAL_SENT, signal);
  return 0;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(signals_deliver, int signal) {
  if (!weft_watches_current()) return 0;
  struct event event = own_event(bpf_get_current_task_btf());
  event.values.cause.signal = signal;
  emit(&event, WEFT_SIGNALS, WEFT_KERNEL_SIGNAL_DELIVER, signal);
  return 0;
}

SEC("tp_btf/contention_begin")
int BPF_PROG(locks_wait, void* lock, unsigned kind) {
  if (!weft_watches_current()) return 0;
  struct event event = own_event(bpf_get_current_task_btf());
  event.values.lock.address = number_of(lock);
  event.values.lock.kind = kind;
  emit(&event, WEFT_LOCKS, WEFT_KERNEL_LOCK_WAIT, 0);
  return 0;
}

SEC("tp_btf/contention_end")
int BPF_PROG(locks_end, void* lock, int result) {
  if (!weft_watches_current()) return 0;
  struct event event = own_event(bpf_get_current_task_btf());
  event.values.lock.address = number_of(lock);
  event.values.lock.result = result;
  emit(&event, WEFT_LOCKS, WEFT_KERNEL_LOCK_WAIT_END, 0);
  return 0;
}
