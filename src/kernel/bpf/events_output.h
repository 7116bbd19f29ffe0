// How an event gets to weft, and to the process that it happened to.
#pragma once

#include "kernel/bpf/events.h"
#include "kernel/bpf/events_kernel_types.h"
#include "kernel/bpf/process_filter.h"

enum { MOST_THREADS = 32768, MOST_ENDING_THREADS = 8192, MOST_VIEWS = 8192, RESERVE_ATTEMPTS = 8 };

const volatile struct weft_event_settings settings = {};

struct thread_state {
  __u64 slot_address;  // for which `place` was found
  __u32 place;         // in the process's view, from 1
  __s32 call;
  __u64 off_cpu_since;
  __u64 in_call_since;
  bool has_ended;
  bool awaits_switch_in;
  bool awaits_wakeup;
  bool was_woken;  // since it last came on a CPU: a wake-up can precede its switch_out
  struct weft_stamp at_call;
  struct weft_stamp at_switch;
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MOST_THREADS);
  __type(key, __s32);
  __type(value, struct thread_state);
} weft_threads SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __type(key, __u32);
  __type(value, struct weft_ring);
} weft_rings SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __type(key, __u32);
  __type(value, struct weft_cell);
} weft_cells SEC(".maps");

// A thread that has been reaped has no ids in a PID namespace, but has yet to leave its CPU. By task.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, MOST_ENDING_THREADS);
  __type(key, __u64);
  __type(value, __u64);
} weft_last_ids SEC(".maps");

// A view is what one process can read about itself: see kernel/process_views.h.
struct {
  __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
  __uint(max_entries, MOST_VIEWS);
  __type(key, __s32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __uint(max_entries, WEFT_KERNEL_THREADS);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct weft_kernel_thread_));
      });
} weft_views SEC(".maps");

struct event {
  __s32 pid;
  __s32 tid;
  __u64 time_ns;
  struct weft_stamp stamp;
  union weft_values values;
};

static __always_inline bool records(enum weft_category category) {
  return (settings.categories >> category & 1) != 0;
}

static __always_inline struct weft_ring* ring_of(__s32 tid) {
  const __u32 index = tid & (settings.ring_count - 1);
  return bpf_map_lookup_elem(&weft_rings, &index);
}

static __always_inline bool is_still_true(__u64 noted_ns, __s32 tid, enum weft_category category) {
  const struct weft_ring* ring = ring_of(tid);
  return ring && noted_ns > ring->attached_ns[category];
}

static __always_inline void count_full_table(__s32 tid, enum weft_category category) {
  struct weft_ring* ring = ring_of(tid);
  if (ring) __sync_fetch_and_add(&ring->lost_table_full[category], 1);
}

static __always_inline struct thread_state* known_state(__s32 tid) {
  return bpf_map_lookup_elem(&weft_threads, &tid);
}

static __always_inline struct thread_state* state_of(__s32 tid, enum weft_category category) {
  struct thread_state* state = known_state(tid);
  if (state) return state;
  const struct thread_state fresh = {};
  bpf_map_update_elem(&weft_threads, &tid, &fresh, BPF_NOEXIST);
  state = known_state(tid);
  if (!state) count_full_table(tid, category);
  return state;
}

static __always_inline struct weft_kernel_thread_* view_at(__s32 pid, __u32 index) {
  void* view = bpf_map_lookup_elem(&weft_views, &pid);
  return view ? bpf_map_lookup_elem(view, &index) : 0;
}

static __always_inline struct weft_kernel_thread_* facts_of(__s32 pid, const struct thread_state* state) {
  return settings.serves_facts && state && state->place != 0 ? view_at(pid, state->place - 1) : 0;
}

// A new thread has its parent's slot until the keeper gives it one. The target can forge what is read here,
// and so only spoil its own view.
static __always_inline void find_place(struct task_struct* current, struct thread_state* state) {
  const __u64 slot = current->thread.gsbase;
  struct {
    __s32 tid;
    __u32 slot_number;
  } identity;
  state->place = 0;
  state->slot_address = 0;
  if (slot == 0 || bpf_probe_read_user(&identity, sizeof identity, (void*)(slot + settings.identity_offset)))
    return;
  if (identity.tid != weft_tid(weft_ids_of(current))) return;
  state->slot_address = slot;
  state->place = identity.slot_number + 1;
}

static __always_inline struct weft_kernel_thread_* own_facts(struct task_struct* current,
                                                             struct thread_state* state) {
  if (!settings.serves_facts || !state || state->has_ended) return 0;
  if (state->slot_address != current->thread.gsbase) find_place(current, state);
  const __s32 pid = weft_pid(weft_ids_of(current));
  if (state->place > WEFT_KERNEL_THREADS) {
    struct weft_kernel_thread_* first = view_at(pid, 0);
    if (first) first->has_overflow = 1;
    return 0;
  }
  struct weft_kernel_thread_* facts = facts_of(pid, state);
  if (facts) facts->thread_pointer = current->thread.fsbase;
  return facts;
}

static __always_inline void read_stamp(struct task_struct* current, struct weft_stamp* stamp) {
  const __u64 slot = settings.ring_head_offset != 0 ? current->thread.gsbase : 0;
  stamp->slot = 0;
  if (slot == 0 || (current->flags & PF_EXITING) != 0) return;
  const long failure = bpf_probe_read_user(&stamp->head, sizeof *stamp - sizeof stamp->slot,
                                           (void*)(slot + settings.ring_head_offset));
  if (failure == 0) stamp->slot = slot >> 12 | 1U << 31;
}

// With no stamp: for an event in whichever task's context.
static __always_inline struct event event_for(__s32 pid, __s32 tid) {
  return (struct event){.pid = pid, .tid = tid, .time_ns = bpf_ktime_get_ns()};
}

static __always_inline struct event own_event(struct task_struct* current) {
  const __u64 ids = weft_ids_of(current);
  struct event event = event_for(weft_pid(ids), weft_tid(ids));
  read_stamp(current, &event.stamp);
  return event;
}

#define STORE_IN_ORDER(place, value)            \
  do {                                          \
    asm volatile("" ::: "memory");              \
    *(volatile typeof(place)*)&(place) = value; \
    asm volatile("" ::: "memory");              \
  } while (0)

static __always_inline void put_in_ring(const struct event* event, enum weft_category category, __u32 form) {
  struct weft_ring* ring = ring_of(event->tid);
  if (!ring || (ring->switched_off >> category & 1) != 0) return;
  for (int attempt = 0; attempt < RESERVE_ATTEMPTS; attempt++) {
    const __u64 read = *(volatile uint64_t*)&ring->read;
    const __u64 position = *(volatile uint64_t*)&ring->reserved;
    if (position - read >= settings.cells_per_ring) break;
    if (__sync_val_compare_and_swap(&ring->reserved, position, position + 1) != position) continue;
    const __u32 index = (event->tid & (settings.ring_count - 1)) * settings.cells_per_ring +
                        (position & (settings.cells_per_ring - 1));
    struct weft_cell* cell = bpf_map_lookup_elem(&weft_cells, &index);
    if (!cell) return;
    cell->form = form;
    cell->pid = event->pid;
    cell->tid = event->tid;
    cell->time_ns = event->time_ns;
    cell->stamp = event->stamp;
    cell->values = event->values;
    STORE_IN_ORDER(cell->published, position + 1);
    return;
  }
  __sync_fetch_and_add(&ring->lost_ring_full[category], 1);
}

// `value` is all that the process learns: never a kernel address, or anything about another process.
static __always_inline void put_in_view(struct weft_kernel_thread_* facts, const struct event* event,
                                        enum weft_kernel_event_kind kind, __u64 value) {
  if (!facts) return;
  const __u64 number = __sync_fetch_and_add(&facts->events_begun, 1) + 1;
  struct weft_kernel_event* place = &facts->events[number % WEFT_KERNEL_RECENT_EVENTS];
  STORE_IN_ORDER(place->number, 0);
  place->time_ns = event->time_ns;
  place->value = (__s64)value;
  place->kind = kind;
  STORE_IN_ORDER(place->number, number);
}

static __always_inline void emit_as(__u32 form, const struct event* event, enum weft_category category,
                                    enum weft_kernel_event_kind kind, __u64 value) {
  put_in_ring(event, category, form);
  if (settings.serves_facts) put_in_view(facts_of(event->pid, known_state(event->tid)), event, kind, value);
}

static __always_inline void emit(const struct event* event, enum weft_category category,
                                 enum weft_kernel_event_kind kind, __u64 value) {
  emit_as(kind, event, category, kind, value);
}

// The verifier allows no arithmetic on a pointer that it knows.
static __always_inline __u64 number_of(const void* pointer) {
  __u64 number = 0;
  bpf_probe_read_kernel(&number, sizeof number, &pointer);
  return number;
}

static __always_inline __u64 ids_even_after_end(struct task_struct* task) {
  const __u64 ids = weft_ids_of(task);
  if (CONFIG_WEFT_PID_NAMESPACE == 0 || ids != 0 || (task->flags & PF_EXITING) == 0) return ids;
  const __u64 key = number_of(task);
  const __u64* last = bpf_map_lookup_elem(&weft_last_ids, &key);
  return last ? *last : 0;
}

static __always_inline struct pt_regs* user_registers(struct task_struct* task) {
  return (struct pt_regs*)bpf_task_pt_regs(task);
}

static __always_inline bool is_on_stack_of(struct task_struct* task, const void* object) {
  const __u64 address = number_of(object);
  return address >= (__u64)BPF_CORE_READ(task, stack) && address < number_of(user_registers(task));
}

// Not every kernel lets BPF read its preempt count. An interrupt of kernel code has a stack of its own, where
// a program's context then is. One of user code looks the same as a fault.
static __always_inline bool is_in_interrupt(const void* context) {
  struct task_struct* current = bpf_get_current_task_btf();
  if (current->pid == 0 || !is_on_stack_of(current, context)) return true;
  if ((current->flags & (PF_EXITING | PF_IO_WORKER | PF_KTHREAD)) != 0) return false;
  return (long)user_registers(current)->orig_ax == -1;
}
