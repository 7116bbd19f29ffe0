// Reports each failed call with its thread's scene. Nothing runs at a call's entry: at its exit, the
// registers still hold its arguments.
#include "features/why/bpf/failure_scene.h"

enum { O_CREAT = 0100, MESSAGE_SIZE = 128 };

const volatile struct weft_failure_plans weft_plans;

// The compiler must not see that they are the plans, which it takes for all zeros.
WEFT_INLINE const struct weft_failure_plans* plans(void) {
  const struct weft_failure_plans* all = (const struct weft_failure_plans*)&weft_plans;
  WEFT_PIN(all);
  return all;
}

struct weft_failure_state weft_state;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
} weft_ring SEC(".maps");

struct workspace {
  struct weft_call call;
  struct weft_report report;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct workspace);
} weft_workspaces SEC(".maps");

// By thread id: what netlink last had to say to it, whether or not it asked.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1024);
  __type(key, __u32);
  __type(value, char[MESSAGE_SIZE]);
} weft_messages SEC(".maps");

WEFT_INLINE struct workspace* workspace(void) {
  const __u32 only_key = 0;
  return bpf_map_lookup_elem(&weft_workspaces, &only_key);
}

static long measure_step(__u32 index __attribute__((unused)), void* context __attribute__((unused))) {
  struct workspace* space = workspace();
  return !space || weft_measure_step(&space->report) ? 1 : 0;
}

WEFT_INLINE void weft_measure_all(struct weft_report* report __attribute__((unused))) {
  bpf_loop(WEFT_MOST_MEASURING_STEPS, measure_step, 0, 0);
}

// A read that fails fills its destination with zeros.
WEFT_INLINE void clear_head(struct weft_report* report) {
  bpf_probe_read_kernel(&report->head, sizeof report->head, 0);
}

WEFT_INLINE void send(struct weft_report* report) {
  __u64 size = report->head.data_size;
  WEFT_PIN(size);
  if (size > sizeof report->data) return;
  const long failure = bpf_ringbuf_output(&weft_ring, report, sizeof report->head + size, BPF_RB_NO_WAKEUP);
  if (failure != 0 && report->head.error != 0) __sync_fetch_and_add(&weft_state.lost, 1);
}

// The functions that are not static are verified once, and on their own.
__noinline int weft_add_arguments(struct workspace* space) {
  if (!space) return 0;
  struct weft_call* call = &space->call;
  struct weft_report* report = &space->report;
  const struct weft_call_plan* plan = weft_plan_of(&plans()->copies, call->head.number, call->head.is_32_bit);
  for (int index = 0; index < WEFT_CALL_COPIES && plan->copies[index].method != WEFT_COPY_NOTHING; index++) {
    if (!plan->copies[index].is_at_exit) copy_argument(call, plan->copies[index], index);
  }
  report->head.call = call->head;
  __u64 size = call->head.data_size;
  WEFT_PIN(size);
  if (size > WEFT_CALL_DATA_SIZE) return 0;
  bpf_probe_read_kernel(report->data, size, call->data);
  weft_keep_part(report, WEFT_CALL_DATA, size);
  return 0;
}

__noinline int weft_add_scene(struct weft_report* report) {
  if (!report) return 0;
  read_scene(report, weft_failure_plan_of(plans(), report->head.call.number, report->head.call.is_32_bit));
  return 0;
}

__noinline int weft_add_evidence(struct weft_report* report) {
  if (!report) return 0;
  weft_copy_evidence(report,
                     weft_plan_of(&plans()->copies, report->head.call.number, report->head.call.is_32_bit));
  return 0;
}

WEFT_INLINE void describe_failure(struct workspace* space, __u32 error) {
  clear_head(&space->report);
  space->call.head.time_ns = bpf_ktime_get_ns();
  space->report.head.error = error;
  weft_add_arguments(space);
  weft_add_scene(&space->report);
  weft_add_evidence(&space->report);
}

__noinline int weft_report_carried_error(struct workspace* space) {
  if (!space) return 0;
  struct weft_report* report = &space->report;
  struct weft_reply reply = {0, 0, 0};
  weft_find_carried_error(&space->call.head, &reply);
  const __u32 tid = space->call.head.tid;
  if (reply.error != 0) {
    describe_failure(space, reply.error);
    weft_add_bytes(report, WEFT_STRUCTURE, reply.address, reply.size);
    const char* message = reply.size != 0 ? bpf_map_lookup_elem(&weft_messages, &tid) : 0;
    __u8* room = weft_room(report);
    const long size = message && room ? bpf_probe_read_kernel_str(room, MESSAGE_SIZE, message) : 0;
    if (size > 0) weft_keep_part(report, WEFT_KERNEL_WORDS, size - 1);
    send(report);
  }
  if (reply.size != 0) bpf_map_delete_elem(&weft_messages, &tid);
  return 0;
}

// Weft must get hold of a new namespace while it lives.
WEFT_INLINE void report_namespace(struct workspace* space) {
  const __u32 current = bpf_get_current_task_btf()->nsproxy->mnt_ns->ns.inum;
  if (space->call.head.result != 0 || current == weft_plans.own_mount_namespace) return;
  clear_head(&space->report);
  space->report.head.call = space->call.head;
  space->report.head.scene.mount_namespace = current;
  send(&space->report);
}

// Files are looked at after their call. These notes tell what the target has done to them in between.
__noinline int weft_note_name(struct workspace* space, __u64 argument, bool creates, bool alters) {
  if (!space || argument >= WEFT_CALL_ARGUMENTS) return 0;
  __u8* path = space->report.data;
  __u64 end = weft_read_string(0, path, WEFT_PATH_LIMIT, space->call.head.arguments[argument]);
  if (end < 2) return 0;
  end -= path[(end - 2) % WEFT_PATH_LIMIT] == '/' ? 2 : 1;
  __u64 hash = 0;
  for (__u64 back = 1; back <= WEFT_HASHED_CHARACTERS && back <= end; back++) {
    __u64 index = end - back;
    WEFT_PIN(index);
    const __u8 character = path[index % WEFT_PATH_LIMIT];
    if (character == '/') break;
    hash = weft_hash_step(hash, character);
  }
  const struct weft_name_change change = {hash, bpf_ktime_get_ns()};
  if (creates) weft_state.created[hash % WEFT_NAME_CHANGES] = change;
  if (alters) weft_state.altered[hash % WEFT_NAME_CHANGES] = change;
  return 0;
}

WEFT_INLINE void on_success(struct workspace* space, const struct weft_failure_plan* plan) {
  __u64 first = plan->paths[0];
  const __u64 last = plan->paths[1] != WEFT_NO_ARGUMENT ? plan->paths[1] : first;
  const __u8 interest = plan->interest;
  WEFT_PIN(first);
  if (interest == WEFT_MAY_CARRY_ERROR) weft_report_carried_error(space);
  if (interest == WEFT_MAY_CHANGE_NAMESPACE) report_namespace(space);
  if (interest == WEFT_ALTERS || interest == WEFT_RENAMES) weft_note_name(space, first, false, true);
  if (interest == WEFT_CREATES || interest == WEFT_RENAMES ||
      (interest == WEFT_MAY_CREATE && first < WEFT_CALL_ARGUMENTS - 1 &&
       (space->call.head.arguments[first + 1] & O_CREAT) != 0)) {
    weft_note_name(space, last, true, interest == WEFT_RENAMES);
  }
}

SEC("tp_btf/sys_exit")
int BPF_PROG(weft_on_return, struct pt_regs* regs, long result) {
  const __u64 ids = weft_current_ids();
  const enum weft_process_state state = weft_state_of(weft_pid(ids));
  if (state == WEFT_UNWATCHED || state == WEFT_HAS_LEFT) return 0;
  const __u32 number = regs->orig_ax;
  const __u8 is_32_bit = is_in_32_bit_call();
  if (is_32_bit) result = (__s32)result;
  const __u32 error = result < 0 && result >= -4095 ? -result : 0;
  const struct weft_failure_plan* plan = weft_failure_plan_of(plans(), number, is_32_bit);
  if (error == 0 && plan->interest == WEFT_NO_INTEREST) return 0;
  // rt_sigreturn leaves -1 for its number, and the result of another call.
  if ((__s32)number < 0 || (state == WEFT_AWAITS_EXEC && number != __NR_execve)) return 0;

  if (error != 0 && !weft_plans.wants_routine) {
    __u64 routine = weft_routine_of(is_32_bit ? -1 : number, error, regs->di, regs->si);
    WEFT_PIN(routine);
    if (routine != WEFT_NOT_ROUTINE && routine < WEFT_ROUTINES) {
      __sync_fetch_and_add(&weft_state.routine[routine], 1);
      return 0;
    }
  }
  struct workspace* space = workspace();
  if (!space) return 0;
  begin(&space->call, ids, regs, number, is_32_bit);
  space->call.head.result = result;
  if (error == 0) {
    on_success(space, plan);
    return 0;
  }
  describe_failure(space, error);
  space->report.head.is_launching = state == WEFT_AWAITS_EXEC;
  send(&space->report);
  return 0;
}

SEC("tp_btf/netlink_extack")
int BPF_PROG(weft_on_message, const char* text) {
  if (!weft_watches_current()) return 0;
  const __u32 tid = weft_current_ids();
  char message[MESSAGE_SIZE] = {};
  bpf_probe_read_kernel_str(message, sizeof message, text);
  bpf_map_update_elem(&weft_messages, &tid, message, BPF_ANY);
  return 0;
}
