// Keeps the process filter right across fork and exec.
#include "kernel/bpf/process_filter.h"

struct task_struct {
  int pid;
  int tgid;
} __attribute__((preserve_access_index));

const volatile bool follows_children = false;

// A process stays in the filter after its end, for its last events, until its id is used again.
SEC("tp_btf/sched_process_fork")
int BPF_PROG(weft_on_fork, struct task_struct* parent, struct task_struct* child) {
  const bool is_watched = follows_children && child->pid == child->tgid && weft_watches(parent->tgid);
  const __u8 wanted = is_watched ? WEFT_WATCHED : WEFT_UNWATCHED;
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
