// Totals of the kernel's locks, by lock and acquiring site. The programs whose names start with `holds_` need
// function probes.
#include "features/locks/bpf/kernel_locks.h"

#include "kernel/bpf/process_filter.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct rw_semaphore {
  char start;  // only its place is used, and clang 19 crashes on a member that is empty
};
struct mm_struct {
  struct rw_semaphore mmap_lock;
};
struct task_struct {
  struct mm_struct* mm;
};
#pragma clang attribute pop

enum { MOST_ROWS = 1 << 16, MOST_AT_ONCE = 1 << 14, MOST_FRAMES = 16, MOST_ATTEMPTS = 8 };

struct waiter {
  __u64 lock;
  __u64 thread;
};

struct wait {
  struct weft_lock_key row;
  __u64 since;
  __u64 holder;  // its site, or 0
};

struct hold {
  __u64 site;
  __u64 since;
};

const volatile struct weft_lock_settings settings = {};

#define HASH(name, key_type, value_type, entries) \
  struct {                                        \
    __uint(type, BPF_MAP_TYPE_HASH);              \
    __uint(max_entries, entries);                 \
    __type(key, key_type);                        \
    __type(value, value_type);                    \
  } name SEC(".maps")

HASH(weft_lock_rows, struct weft_lock_key, struct weft_lock_counts, MOST_ROWS);
HASH(weft_lock_waits, struct waiter, struct wait, MOST_AT_ONCE);
HASH(weft_lock_holds, __u64, struct hold, MOST_AT_ONCE);

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct weft_lock_state);
} weft_lock_state SEC(".maps");

static __always_inline struct weft_lock_state* shared_state(void) {
  const __u32 only_key = 0;
  return bpf_map_lookup_elem(&weft_lock_state, &only_key);
}

static __always_inline bool is_counted(void) {
  if (!weft_watches_current()) return false;
  const struct weft_lock_state* state = shared_state();
  return state && !state->is_paused;
}

static __always_inline void count_loss(void) {
  struct weft_lock_state* state = shared_state();
  if (state) __sync_fetch_and_add(&state->lost, 1);
}

// The verifier allows no arithmetic on a pointer that it knows.
static __always_inline __u64 first_argument(const void* context) {
  __u64 number = 0;
  bpf_probe_read_kernel(&number, sizeof number, context);
  return number;
}

static __always_inline bool is_in(const volatile struct weft_code_range* range, __u64 address) {
  return address - range->begin < range->end - range->begin;
}

static __always_inline bool is_locking_code(__u64 address) {
  return is_in(&settings.sleeping_code, address) || is_in(&settings.spinning_code, address);
}

// The caller of the lock's own functions. A function probe leaves its trampoline among their frames.
static __always_inline __u64 find_site(void* context) {
  __u64 frames[MOST_FRAMES] = {};
  bpf_get_stack(context, frames, sizeof frames, 0);
  bool has_passed_lock = false;
#pragma unroll
  for (int index = 0; index < MOST_FRAMES - 1; index++) {
    if (is_locking_code(frames[index])) {
      has_passed_lock = true;
    } else if (has_passed_lock &&
               (is_in(&settings.kernel_code, frames[index]) || !is_locking_code(frames[index + 1]))) {
      return frames[index];
    }
  }
  return 0;
}

static __always_inline struct weft_lock_counts* row_of(const struct weft_lock_key* key) {
  struct weft_lock_counts* row = bpf_map_lookup_elem(&weft_lock_rows, key);
  if (row) return row;
  const struct weft_lock_counts empty = {};
  bpf_map_update_elem(&weft_lock_rows, key, &empty, BPF_NOEXIST);
  row = bpf_map_lookup_elem(&weft_lock_rows, key);
  if (!row) count_loss();
  return row;
}

static __always_inline struct weft_lock_counts* mutex_row(__u64 lock, __u64 site) {
  const struct weft_lock_key key = {.lock = lock, .site = site, .kind = WEFT_LOCK_MUTEX};
  return row_of(&key);
}

static __always_inline void raise_to(__u64* largest, __u64 value) {
  for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const __u64 seen = *(volatile __u64*)largest;
    if (seen >= value || __sync_val_compare_and_swap(largest, seen, value) == seen) return;
  }
}

static __always_inline struct waiter waiter_for(__u64 lock) {
  return (struct waiter){lock, bpf_get_current_pid_tgid()};
}

static __always_inline bool is_own_mmap_lock(__u64 lock) {
  const struct task_struct* current = (const struct task_struct*)bpf_get_current_task();
  const struct mm_struct* memory = BPF_CORE_READ(current, mm);
  return lock == (__u64)memory + bpf_core_field_offset(memory->mmap_lock);
}

SEC("tp_btf/contention_begin")
int BPF_PROG(wait_begin, void* unused, unsigned kind) {
  if (!is_counted()) return 0;
  const __u64 lock = first_argument(ctx);
  const struct waiter waiter = waiter_for(lock);
  struct wait wait = {.row = {.lock = lock, .kind = kind}, .since = bpf_ktime_get_ns()};
  if ((kind & WEFT_LOCK_MUTEX) != 0) {
    // One wait for a mutex begins anew each time that it changes between spinning and sleeping.
    if (bpf_map_lookup_elem(&weft_lock_waits, &waiter)) return 0;
    wait.row.kind = WEFT_LOCK_MUTEX;
    const struct hold* hold = bpf_map_lookup_elem(&weft_lock_holds, &lock);
    if (hold) wait.holder = hold->site;
  }
  wait.row.site = find_site(ctx);
  wait.row.is_mmap_lock = is_own_mmap_lock(lock);
  if (bpf_map_update_elem(&weft_lock_waits, &waiter, &wait, BPF_ANY) != 0) count_loss();
  return 0;
}

SEC("tp_btf/contention_end")
int wait_end(void* context) {
  if (!weft_watches_current()) return 0;
  const struct waiter waiter = waiter_for(first_argument(context));
  const struct wait* found = bpf_map_lookup_elem(&weft_lock_waits, &waiter);
  if (!found) return 0;
  const struct wait wait = *found;
  const __u64 waited = bpf_ktime_get_ns() - wait.since;
  bpf_map_delete_elem(&weft_lock_waits, &waiter);

  struct weft_lock_counts* row = row_of(&wait.row);
  if (!row) return 0;
  __sync_fetch_and_add(&row->contended, 1);
  __sync_fetch_and_add(&row->wait_total, waited);
  raise_to(&row->wait_max, waited);
  row = wait.holder != 0 ? mutex_row(wait.row.lock, wait.holder) : 0;
  if (!row) return 0;
  __sync_fetch_and_add(&row->blocked_others, 1);
  __sync_fetch_and_add(&row->blocked_others_total, waited);
  return 0;
}

static __always_inline int begin_hold(void* context) {
  if (!is_counted()) return 0;
  const __u64 lock = first_argument(context);
  struct hold hold = {.site = find_site(context)};
  struct weft_lock_counts* row = mutex_row(lock, hold.site);
  if (!row) return 0;
  __sync_fetch_and_add(&row->count, 1);
  hold.since = bpf_ktime_get_ns();
  if (bpf_map_update_elem(&weft_lock_holds, &lock, &hold, BPF_ANY) != 0) count_loss();
  return 0;
}

SEC("fentry/mutex_unlock")
int holds_unlock(void* context) {
  if (!weft_watches_current()) return 0;
  const __u64 lock = first_argument(context);
  const struct hold* found = bpf_map_lookup_elem(&weft_lock_holds, &lock);
  if (!found) return 0;
  const __u64 held = bpf_ktime_get_ns() - found->since;
  struct weft_lock_counts* row = mutex_row(lock, found->site);
  bpf_map_delete_elem(&weft_lock_holds, &lock);
  if (!row) return 0;
  __sync_fetch_and_add(&row->holds, 1);
  __sync_fetch_and_add(&row->hold_total, held);
  raise_to(&row->hold_max, held);
  return 0;
}

SEC("fexit/mutex_lock")
int holds_lock(void* context) { return begin_hold(context); }

SEC("fexit/mutex_lock_interruptible")
int BPF_PROG(holds_interruptible, void* lock, int failure) { return failure == 0 ? begin_hold(ctx) : 0; }

SEC("fexit/mutex_lock_killable")
int BPF_PROG(holds_killable, void* lock, int failure) { return failure == 0 ? begin_hold(ctx) : 0; }

SEC("fexit/mutex_trylock")
int BPF_PROG(holds_try, void* lock, int has_succeeded) {
  if (has_succeeded) return begin_hold(ctx);
  struct weft_lock_counts* row = is_counted() ? mutex_row(first_argument(ctx), find_site(ctx)) : 0;
  if (row) __sync_fetch_and_add(&row->failed_tries, 1);
  return 0;
}
