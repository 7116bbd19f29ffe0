// Keeps the process filter right across fork and exec, and the names of its threads after their ends.
#include "kernel/bpf/process_filter.h"

struct qstr {
  const unsigned char* name;
} __attribute__((preserve_access_index));

struct dentry {
  struct qstr d_name;
} __attribute__((preserve_access_index));

struct path {
  struct dentry* dentry;
} __attribute__((preserve_access_index));

struct file {
  struct path f_path;
} __attribute__((preserve_access_index));

struct linux_binprm {
  struct file* file;
} __attribute__((preserve_access_index));

struct task_struct {
  int pid;
  int tgid;
} __attribute__((preserve_access_index));

const volatile struct weft_filter_settings settings __attribute__((aligned(8)));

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
  const bool is_targets_child = child->pid == child->tgid && weft_watches(weft_pid(weft_ids_of(parent)));
  if (is_targets_child && !settings.follows_children) count_left_out();
  const __u8 wanted = is_targets_child && settings.follows_children ? WEFT_WATCHED : WEFT_UNWATCHED;
  const __s32 id = weft_tid(weft_ids_of(child));
  __u8* state = weft_process_state_at(id);
  if (id != 0 && state && *state != wanted) *state = wanted;
  return 0;
}

static __always_inline bool is_wanted(const __u64 name[2]) {
  for (int index = 0; index < WEFT_MOST_NAMES && index < settings.name_count; index++) {
    const volatile __u64* wanted = (const volatile __u64*)settings.names[index];
    if (wanted[0] == name[0] && wanted[1] == name[1]) return true;
  }
  return false;
}

static __always_inline bool is_wanted_program(struct linux_binprm* program) {
  __u64 name[2] = {0, 0};
  __u64 file_name[2] = {0, 0};
  bpf_get_current_comm(name, sizeof name);
  bpf_probe_read_kernel_str(file_name, sizeof file_name, program->file->f_path.dentry->d_name.name);
  return is_wanted(name) || is_wanted(file_name);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(weft_on_exec, struct task_struct* task, int old_id, struct linux_binprm* program) {
  __u8* state = weft_process_state_at(weft_pid(weft_ids_of(task)));
  if (!state) return 0;
  if (*state == WEFT_AWAITS_EXEC) *state = WEFT_WATCHED;
  if (*state != WEFT_WATCHED || settings.name_count == 0 || is_wanted_program(program)) return 0;
  *state = WEFT_HAS_LEFT;
  count_left_out();
  return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(weft_on_exit, struct task_struct* task) {
  const __u64 ids = weft_ids_of(task);
  if (!weft_watches(weft_pid(ids))) return 0;
  const int tid = weft_tid(ids);
  char name[WEFT_THREAD_NAME_SIZE];
  bpf_get_current_comm(name, sizeof name);
  bpf_map_update_elem(&weft_last_names, &tid, name, BPF_ANY);
  return 0;
}

// It is never attached: programs that are emitted by hand call a copy of it.
SEC("raw_tp")
__u64 weft_find_ids(void* context) { return weft_current_ids(); }
