// Keeps the process filter right across fork and exec, and the names of its threads after their ends.
#include "kernel/bpf/process_filter.h"

struct task_struct {
  int pid;
  int tgid;
} __attribute__((preserve_access_index));

const volatile bool follows_children = false;

// Counts the children of watched processes that are not followed.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u64));
} weft_left_out SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 8192);
  __uint(key_size, sizeof(int));
  __uint(value_size, WEFT_THREAD_NAME_SIZE);
} weft_last_names SEC(".maps");

static __always_inline void count_left_out(void) {
  const __u32 only_key = 0;
  __u64* count = bpf_map_lookup_elem(&weft_left_out, &only_key);
  if (count) __sync_fetch_and_add(count, 1);
}

// A process stays in the filter after its end, for its last events, until its id is used again.
SEC("tp_btf/sched_process_fork")
int BPF_PROG(weft_on_fork, struct task_struct* parent, struct task_struct* child) {
  const bool is_targets_child = child->pid == child->tgid && weft_watches(parent->tgid);
  if (is_targets_child && !follows_children) count_left_out();
  const __u8 wanted = is_targets_child && follows_children ? WEFT_WATCHED : WEFT_UNWATCHED;
  __u8* state = weft_process_state_at(child->pid);
  if (state && *state != wanted) *state = wanted;
  return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(weft_on_exec, struct task_struct* task) {
  __u8* state = weft_process_state_at(task->tgid);
  if (state && *state == WEFT_AWAITS_EXEC) *state = WEFT_WATCHED;
  return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(weft_on_exit, struct task_struct* task) {
  if (!weft_watches(task->tgid)) return 0;
  const int tid = task->pid;
  char name[WEFT_THREAD_NAME_SIZE];
  bpf_get_current_comm(name, sizeof name);
  bpf_map_update_elem(&weft_last_names, &tid, name, BPF_ANY);
  return 0;
}
