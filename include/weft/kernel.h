/* What the kernel has done to the calling thread, read with plain loads: no system call and no lock.
 *
 * For C and C++ on Linux x86-64. There is nothing to link or to set up. The functions are safe in signal
 * handlers of an executable, and at any moment of an attach or a detach. See docs/kernel.md.
 *
 *   struct weft_kernel_counters counters;
 *   if (weft_kernel_read_counters(&counters) == WEFT_KERNEL_OK) use(counters.switches);
 */
#ifndef WEFT_KERNEL_H
#define WEFT_KERNEL_H

#include <stddef.h>
#include <stdint.h>

enum weft_kernel_status {
  WEFT_KERNEL_OK = 0,
  WEFT_KERNEL_NOT_ATTACHED = 1,
  WEFT_KERNEL_TOO_MANY_THREADS =
      2 /* the process has more than WEFT_KERNEL_THREADS, and this is one too many */
};

/* Since tracing began. */
struct weft_kernel_counters {
  uint64_t off_cpu_ns;
  uint64_t switches;
  uint64_t faults;
  uint64_t syscalls;
};

/* Each says what the event's `value` is; otherwise that is 0. */
enum weft_kernel_event_kind {
  WEFT_KERNEL_SWITCH_OUT = 1,    /* 1 if preempted, 0 if blocked */
  WEFT_KERNEL_SWITCH_IN = 2,     /* nanoseconds off the CPU */
  WEFT_KERNEL_WAKEUP = 3,        /* the waking thread, if it is of this process */
  WEFT_KERNEL_SYSCALL_ENTER = 4, /* the call's number */
  WEFT_KERNEL_SYSCALL_EXIT = 5,  /* its result */
  WEFT_KERNEL_PAGE_FAULT = 6,    /* the address */
  WEFT_KERNEL_IRQ_ENTER = 7,
  WEFT_KERNEL_IRQ_EXIT = 8,
  WEFT_KERNEL_SOFTIRQ_ENTER = 9,
  WEFT_KERNEL_SOFTIRQ_EXIT = 10,
  WEFT_KERNEL_TIMER_START = 11,
  WEFT_KERNEL_TIMER_EXPIRE = 12,   /* nanoseconds since it was started */
  WEFT_KERNEL_SIGNAL_SENT = 13,    /* the signal */
  WEFT_KERNEL_SIGNAL_DELIVER = 14, /* the signal */
  WEFT_KERNEL_LOCK_WAIT = 15,
  WEFT_KERNEL_LOCK_WAIT_END = 16,
  WEFT_KERNEL_BLOCK_SUBMIT = 17,  /* bytes */
  WEFT_KERNEL_BLOCK_COMPLETE = 18 /* nanoseconds since it was submitted */
};

struct weft_kernel_event {
  uint64_t number;  /* counts a thread's events, from some start above 0 */
  uint64_t time_ns; /* CLOCK_MONOTONIC */
  int64_t value;
  uint32_t kind;
  uint32_t unused;
};

enum { WEFT_KERNEL_RECENT_EVENTS = 32, WEFT_KERNEL_THREADS = 4096 };

/* The rest of the types, and all names that end in an underscore, are private. */

struct weft_kernel_thread_ {
  struct weft_kernel_counters counters;
  uint64_t thread_pointer; /* 0 until the thread's first kernel event, and after its end */
  uint64_t events_begun;
  uint64_t events_before; /* those of earlier threads that had this place */
  uint64_t has_overflow;  /* in the first place only */
  struct weft_kernel_event events[WEFT_KERNEL_RECENT_EVENTS];
};

/* Weft finds it by the name of its section, maps its own memory over it, and puts zeros back when it leaves.
 * So a read can never fault. */
struct weft_kernel_window_ {
  uint32_t keeper; /* a robust futex that weft holds */
  char rest_of_page[4092];
  struct weft_kernel_thread_ threads[WEFT_KERNEL_THREADS];
};

#define WEFT_KERNEL_SECTION_ ".weft.kernel.1"
#define WEFT_KERNEL_WINDOW_SIZE_ 4460544

#ifndef WEFT_KERNEL_TYPES_ONLY_

#define WEFT_KERNEL_QUOTE_(text) #text
#define WEFT_KERNEL_TEXT_(macro) WEFT_KERNEL_QUOTE_(macro)
#define WEFT_KERNEL_LOAD_(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

/* clang-format off */
__asm__(".ifndef weft_kernel_window_1_\n"
        ".pushsection " WEFT_KERNEL_SECTION_ ",\"awG\",@nobits,weft_kernel_window_1_,comdat\n"
        ".balign 4096\n"
        ".weak weft_kernel_window_1_\n"
        ".hidden weft_kernel_window_1_\n"
        "weft_kernel_window_1_: .zero " WEFT_KERNEL_TEXT_(WEFT_KERNEL_WINDOW_SIZE_) "\n"
        ".popsection\n"
        ".endif\n");
/* clang-format on */

#ifdef __cplusplus
extern "C" {
#endif
extern struct weft_kernel_window_ weft_kernel_window_1_ __attribute__((visibility("hidden")));
#ifdef __cplusplus
}
#endif

/* Whether a weft is serving this process now. */
static __inline__ int weft_kernel_attached(void) {
  const uint32_t keeper = WEFT_KERNEL_LOAD_(weft_kernel_window_1_.keeper);
  return keeper != 0 && (keeper & 0x40000000U) == 0;
}

/* Returns WEFT_KERNEL_THREADS if the thread has no place. */
static __inline__ size_t weft_kernel_place_(void) {
  static __thread size_t last_place;
  const struct weft_kernel_thread_* threads = weft_kernel_window_1_.threads;
  size_t place = last_place;
  uint64_t self;
  __asm__ __volatile__("{movq %%fs:0, %0|mov %0, qword ptr fs:0}" : "=r"(self));
  if (WEFT_KERNEL_LOAD_(threads[place].thread_pointer) == self) return place;
  for (place = 0; place < WEFT_KERNEL_THREADS; place++) {
    if (WEFT_KERNEL_LOAD_(threads[place].thread_pointer) == self) return last_place = place;
  }
  return place;
}

/* All zero unless it returns WEFT_KERNEL_OK. */
static __inline__ enum weft_kernel_status weft_kernel_read_counters(struct weft_kernel_counters* counters) {
  const struct weft_kernel_counters none = {0, 0, 0, 0};
  const struct weft_kernel_thread_* threads = weft_kernel_window_1_.threads;
  size_t place;
  *counters = none;
  if (!weft_kernel_attached()) return WEFT_KERNEL_NOT_ATTACHED;
  place = weft_kernel_place_();
  if (place < WEFT_KERNEL_THREADS) {
    counters->off_cpu_ns = WEFT_KERNEL_LOAD_(threads[place].counters.off_cpu_ns);
    counters->switches = WEFT_KERNEL_LOAD_(threads[place].counters.switches);
    counters->faults = WEFT_KERNEL_LOAD_(threads[place].counters.faults);
    counters->syscalls = WEFT_KERNEL_LOAD_(threads[place].counters.syscalls);
  } else if (WEFT_KERNEL_LOAD_(threads[0].has_overflow) != 0) {
    return WEFT_KERNEL_TOO_MANY_THREADS;
  }
  if (weft_kernel_attached()) return WEFT_KERNEL_OK;
  *counters = none;
  return WEFT_KERNEL_NOT_ATTACHED;
}

/* Copies the thread's latest events of the categories that -k names, oldest first, and returns how many: at
 * most `capacity` and WEFT_KERNEL_RECENT_EVENTS, and none without weft. One that the kernel is writing just
 * then is left out. */
static __inline__ size_t weft_kernel_recent_events(struct weft_kernel_event* events, size_t capacity) {
  const struct weft_kernel_thread_* thread;
  uint64_t newest, number;
  size_t place, count = 0;
  if (!weft_kernel_attached()) return 0;
  place = weft_kernel_place_();
  if (place == WEFT_KERNEL_THREADS) return 0;
  thread = &weft_kernel_window_1_.threads[place];
  if (capacity > WEFT_KERNEL_RECENT_EVENTS) capacity = WEFT_KERNEL_RECENT_EVENTS;
  number = WEFT_KERNEL_LOAD_(thread->events_before);
  newest = WEFT_KERNEL_LOAD_(thread->events_begun);
  if (newest - number > capacity) number = newest - capacity;
  while (number++ < newest) {
    const struct weft_kernel_event* event = &thread->events[number % WEFT_KERNEL_RECENT_EVENTS];
    events[count].number = WEFT_KERNEL_LOAD_(event->number);
    events[count].time_ns = WEFT_KERNEL_LOAD_(event->time_ns);
    events[count].value = WEFT_KERNEL_LOAD_(event->value);
    events[count].kind = WEFT_KERNEL_LOAD_(event->kind);
    events[count].unused = 0;
    if (events[count].number == number && WEFT_KERNEL_LOAD_(event->number) == number) count++;
  }
  return count;
}

#endif
#endif
