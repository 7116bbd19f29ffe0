// A task's ids as weft's PID namespace has them. A task outside that namespace has the ids 0.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

// After the kernel's types, which these use.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// The namespace's inode, or 0 for the first one. BpfObject sets it, and the verifier drops the unused way.
extern const __u32 CONFIG_WEFT_PID_NAMESPACE __kconfig;

enum { WEFT_DEEPEST_PID_NAMESPACE = 32 };

// libbpf ignores what follows the three underscores, so a program can declare these types again.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common___ids {
  unsigned inum;
};
struct pid_namespace___ids {
  struct ns_common___ids ns;
};
struct upid___ids {
  int nr;
  struct pid_namespace___ids* ns;
};
struct pid___ids {
  unsigned level;
  struct upid___ids numbers[1];
};
struct task_struct___ids {
  int pid;
  int tgid;
  struct task_struct___ids* group_leader;
  struct pid___ids* thread_pid;
};
#pragma clang attribute pop

// A task has a number in its own namespace, and one in each above. It has none once it has been reaped.
static __attribute__((noinline, unused)) __u64 weft_ids_in_namespace(const struct task_struct___ids* task) {
  const char* thread = (const char*)BPF_CORE_READ(task, thread_pid);
  if (!thread) return 0;
  const char* leader = (const char*)BPF_CORE_READ(task, group_leader, thread_pid);
  const __u32 deepest = BPF_CORE_READ((const struct pid___ids*)thread, level);
  for (__u32 level = 1; level <= WEFT_DEEPEST_PID_NAMESPACE && level <= deepest; level++) {
    const __u64 place =
        bpf_core_field_offset(struct pid___ids, numbers) + level * bpf_core_type_size(struct upid___ids);
    const struct upid___ids* own = (const void*)(thread + place);
    const struct upid___ids* leaders = (const void*)(leader + place);
    if (BPF_CORE_READ(own, ns, ns.inum) == CONFIG_WEFT_PID_NAMESPACE)
      return (__u64)BPF_CORE_READ(leaders, nr) << 32 | (__u32)BPF_CORE_READ(own, nr);
  }
  return 0;
}

// These two have the process's id in the upper half, and the thread's in the lower.
static __always_inline __u64 weft_ids_of(const void* any_task) {
  const struct task_struct___ids* task = any_task;
  return CONFIG_WEFT_PID_NAMESPACE != 0 ? weft_ids_in_namespace(task)
                                        : (__u64)task->tgid << 32 | (__u32)task->pid;
}

static __always_inline __u64 weft_current_ids(void) {
  return CONFIG_WEFT_PID_NAMESPACE != 0 ? weft_ids_in_namespace((const void*)bpf_get_current_task())
                                        : bpf_get_current_pid_tgid();
}

static __always_inline __s32 weft_pid(__u64 ids) { return (__s32)(ids >> 32); }
static __always_inline __s32 weft_tid(__u64 ids) { return (__s32)ids; }
