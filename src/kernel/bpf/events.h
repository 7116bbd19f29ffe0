// What the BPF programs of `-k` and their reader share.
#pragma once

#define WEFT_KERNEL_TYPES_ONLY_
#include <weft/kernel.h>

enum weft_category {
  WEFT_SCHED,
  WEFT_SYSCALLS,
  WEFT_FAULTS,
  WEFT_IRQ,
  WEFT_TIMERS,
  WEFT_SIGNALS,
  WEFT_LOCKS,
  WEFT_BLOCK,
  WEFT_CATEGORY_COUNT,
};

// Further forms of the events that weft_kernel_event_kind names.
enum weft_event_form {
  WEFT_WAKEUP_BY_INTERRUPT = WEFT_KERNEL_BLOCK_COMPLETE + 1,
  WEFT_SIGNAL_SENT_BY_INTERRUPT,
  WEFT_VECTOR_ENTER,
  WEFT_VECTOR_EXIT,
  WEFT_FORM_COUNT,
};

enum weft_actor { WEFT_BY_THREAD, WEFT_BY_INTERRUPT };
enum weft_switch_reason { WEFT_BLOCKED, WEFT_PREEMPTED };
enum weft_task_state {
  WEFT_RUNNABLE,
  WEFT_SLEEPING,
  WEFT_UNINTERRUPTIBLE,
  WEFT_STOPPED,
  WEFT_TRACED,
  WEFT_DEAD
};
enum weft_access { WEFT_READ, WEFT_WRITE, WEFT_EXECUTE };
enum weft_vector { WEFT_LOCAL_TIMER, WEFT_RESCHEDULE, WEFT_CALL_FUNCTION };
enum weft_timer_kind { WEFT_TIMEOUT, WEFT_ALARM };

// Set in the number of a system call that was made through the 32-bit interface.
enum { WEFT_32_BIT_CALL = 1 << 30 };

union weft_values {
  uint64_t words[4];
  struct {
    uint64_t off_cpu;
    uint32_t cpu;
    uint8_t reason;
    uint8_t state;
  } change;
  struct {
    uint8_t by;
    int32_t signal;
    int32_t pid;
    int32_t tid;
    char name[16];
  } cause;
  struct {
    int64_t result;
    int32_t number;
  } call;
  struct {
    uint64_t address;
    uint8_t access;
    uint8_t in_kernel;
  } fault;
  struct {
    uint32_t number;
    char name[28];
  } irq;
  struct {
    uint64_t elapsed;
    uint8_t kind;
  } timer;
  struct {
    uint64_t address;
    int32_t result;
    uint32_t kind;
  } lock;
  struct {
    uint64_t sector;
    uint64_t elapsed;
    uint32_t bytes;
    uint32_t major;
    uint32_t minor;
    uint8_t operation;
    uint8_t failed;
  } block;
};

// As layout::RingStamp.
struct weft_stamp {
  uint32_t slot;
  uint32_t head;
  uint32_t is_writing;
  uint32_t begun;
};

struct weft_cell {
  uint32_t published;  // its position + 1, written last
  uint32_t form;
  int32_t pid;
  int32_t tid;
  uint64_t time_ns;
  struct weft_stamp stamp;
  union weft_values values;
};

// Any CPU writes to a ring, without a lock: the kernel's own rings have one, whose contention is an event.
// All events of a thread go to the same ring.
struct weft_ring {
  uint64_t reserved;
  uint64_t rest_of_writers_line[7];
  uint64_t read;
  uint64_t rest_of_readers_line[7];
  uint64_t lost_ring_full[WEFT_CATEGORY_COUNT];
  uint64_t lost_table_full[WEFT_CATEGORY_COUNT];
  // The category's programs were not attached for some time before this, so what they noted is stale.
  uint64_t attached_ns[WEFT_CATEGORY_COUNT];
  uint64_t switched_off;  // a bit for each category
  // Switches and wake-ups that must have happened, and for which the kernel ran no program.
  uint64_t switches_not_shown;
  uint64_t wakeups_not_shown;
  uint64_t rest_of_last_line[5];
};

struct weft_event_settings {
  uint32_t categories;  // a bit for each that is recorded
  uint32_t ring_count;  // these two are powers of two
  uint32_t cells_per_ring;
  uint32_t serves_facts;
  // These are 0 unless a keeper points the threads' GS to slots.
  uint32_t slot_size;
  uint32_t identity_offset;   // of the thread's id, which the slot's number follows
  uint32_t ring_head_offset;  // also 0 if slots have no rings
};
