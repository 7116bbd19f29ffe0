// Timers and block requests end in whichever task is running, so each is remembered with the thread that
// made it.
#pragma once

#include "kernel/bpf/events_output.h"

enum { MOST_REQUESTS = 16384, MOST_BIOS_IN_REQUEST = 1024 };
enum { SYS_ALARM = 37, SYS_SETITIMER = 38, SYS_TIMER_SETTIME = 223, SYS_TIMERFD_SETTIME = 286 };

struct owner {
  __s32 pid;
  __s32 tid;
  __u64 since_ns;
  __u64 function;
  union weft_values values;
};

// A timer that is cancelled leaves its entry, until its memory holds another or the entry is the oldest.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, MOST_REQUESTS);
  __type(key, __u64);
  __type(value, struct owner);
} weft_timers SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MOST_REQUESTS);
  __type(key, __u64);
  __type(value, struct owner);
} weft_bios SEC(".maps");

static __always_inline void remember(void* map, __u64 key, const struct event* event, __u64 function,
                                     enum weft_category category) {
  const struct owner owner = {event->pid, event->tid, event->time_ns, function, event->values};
  if (bpf_map_update_elem(map, &key, &owner, BPF_ANY) != 0) count_full_table(event->tid, category);
}

static __always_inline bool is_setting_an_alarm(struct task_struct* current) {
  const __u64 call = user_registers(current)->orig_ax;
  return call == SYS_ALARM || call == SYS_SETITIMER || call == SYS_TIMER_SETTIME ||
         call == SYS_TIMERFD_SETTIME;
}

// The kernel starts timers of its own in any thread. The thread's are the timeouts on its stack, and the
// alarms that it asks for.
static __always_inline int start_timer(const void* context, const void* timer, __u64 function) {
  struct task_struct* current = bpf_get_current_task_btf();
  const __u64 key = number_of(timer);
  const struct owner* earlier = bpf_map_lookup_elem(&weft_timers, &key);
  const bool is_watched = weft_watches_current();
  if (!earlier && !is_watched) return 0;
  const bool is_timeout = is_on_stack_of(current, timer);
  const bool is_asked_for = !is_in_interrupt(context) && (is_timeout || is_setting_an_alarm(current));
  if (!is_watched || !is_asked_for) {
    const bool is_repeated =
        earlier && !is_asked_for && earlier->function == function && earlier->values.timer.kind == WEFT_ALARM;
    if (earlier && !is_repeated) bpf_map_delete_elem(&weft_timers, &key);
    return 0;
  }
  struct event event = own_event(current);
  event.values.timer.kind = is_timeout ? WEFT_TIMEOUT : WEFT_ALARM;
  remember(&weft_timers, key, &event, function, WEFT_TIMERS);
  emit(&event, WEFT_TIMERS, WEFT_KERNEL_TIMER_START, 0);
  return 0;
}

static __always_inline int expire_timer(const void* timer) {
  const __u64 key = number_of(timer);
  const struct owner* owner = bpf_map_lookup_elem(&weft_timers, &key);
  if (!owner) return 0;
  struct event event = event_for(owner->pid, owner->tid);
  event.values.timer.kind = owner->values.timer.kind;
  event.values.timer.elapsed = event.time_ns - owner->since_ns;
  if (event.values.timer.kind == WEFT_TIMEOUT) bpf_map_delete_elem(&weft_timers, &key);
  emit(&event, WEFT_TIMERS, WEFT_KERNEL_TIMER_EXPIRE, event.values.timer.elapsed);
  return 0;
}

SEC("tp_btf/hrtimer_start")
int BPF_PROG(timers_start, struct hrtimer* timer) {
  return start_timer(ctx, timer, (__u64)BPF_CORE_READ(timer, function));
}

SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(timers_expire, struct hrtimer* timer) { return expire_timer(timer); }

SEC("tp_btf/timer_start")
int BPF_PROG(timers_start_coarse, struct timer_list* timer) {
  return start_timer(ctx, timer, (__u64)BPF_CORE_READ(timer, function));
}

SEC("tp_btf/timer_expire_entry")
int BPF_PROG(timers_expire_coarse, struct timer_list* timer) { return expire_timer(timer); }

SEC("tp_btf/block_bio_queue")
int BPF_PROG(block_submit, struct bio* bio) {
  const __u64 key = number_of(bio);
  if (!weft_watches_current() || is_in_interrupt(ctx)) {
    // Its end was missed, and its memory is in use again.
    if (bpf_map_lookup_elem(&weft_bios, &key)) bpf_map_delete_elem(&weft_bios, &key);
    return 0;
  }
  struct event event = own_event(bpf_get_current_task_btf());
  const __u32 device = bio->bi_bdev->bd_dev;
  event.values.block.major = device >> MINOR_BITS;
  event.values.block.minor = device & ((1 << MINOR_BITS) - 1);
  event.values.block.sector = bio->bi_iter.bi_sector;
  event.values.block.bytes = bio->bi_iter.bi_size;
  event.values.block.operation = bio->bi_opf;
  remember(&weft_bios, key, &event, 0, WEFT_BLOCK);
  emit(&event, WEFT_BLOCK, WEFT_KERNEL_BLOCK_SUBMIT, event.values.block.bytes);
  return 0;
}

// Not static, so that the verifier checks it once and not for each turn of a loop.
__noinline int complete_bio(__u64 key, __u32 status) {
  const struct owner* owner = bpf_map_lookup_elem(&weft_bios, &key);
  if (!owner) return 0;
  struct event event = event_for(owner->pid, owner->tid);
  event.values = owner->values;
  event.values.block.elapsed = event.time_ns - owner->since_ns;
  event.values.block.failed = status != 0;
  bpf_map_delete_elem(&weft_bios, &key);
  emit(&event, WEFT_BLOCK, WEFT_KERNEL_BLOCK_COMPLETE, event.values.block.elapsed);
  return 0;
}

struct bio_walk {
  struct bio* bio;
  __u32 status;
};

static long complete_next_bio(__u32 turn, struct bio_walk* walk) {
  struct bio* bio = walk->bio;
  if (!bio) return 1;
  complete_bio((__u64)bio, walk->status);
  walk->bio = BPF_CORE_READ(bio, bi_next);
  return 0;
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(block_complete, struct request* request, __u8 status) {
  struct bio_walk walk = {BPF_CORE_READ(request, bio), status};
  bpf_loop(MOST_BIOS_IN_REQUEST, complete_next_bio, &walk, 0);
  return 0;
}

// For drivers that make no requests, such as the device mapper.
SEC("tp_btf/block_bio_complete")
int BPF_PROG(block_complete_stacked, void* queue, struct bio* bio) {
  complete_bio(number_of(bio), bio->bi_status);
  return 0;
}
