// The table of the system calls that a wake-up changes. Any other call only needs to be made again.
#pragma once

#include "process/system_call.h"

namespace weft::process {

struct CallRule {
  // Where its relative time-out is. The kernel starts each of these again when the call is repeated.
  enum class Limit : uint8_t {
    none,
    milliseconds,
    timespec,
    timespec_left,  // the kernel writes back what is left
    timeval_left,
    sleep,  // a timespec, and in the next argument perhaps another for what is left
    futex,
    receiving,  // SO_RCVTIMEO, or a terminal's VTIME
    sending,    // SO_SNDTIMEO
    connecting,
    splicing,
    ring,
  };
  // What it may have done a part of when it is woken. It then returns that part's size.
  enum class Work : uint8_t {
    indivisible,
    buffer,
    buffers,
    message,
    messages,
    random_bytes,
    file_copy,
    splice,
    events,
    ring,
  };

  uint16_t number = 0;
  Limit limit = Limit::none;
  uint8_t limit_argument = 0;
  int16_t timed_out = 0;  // its result then
  Work work = Work::indivisible;
  // For these, 0 means none.
  uint8_t flags_argument = 0;
  uint8_t mask_argument = 0;  // a signal mask that holds while it waits

  [[nodiscard]] bool receives() const { return limit == Limit::receiving; }
};

// One with no limit and no parts for a call that is not in the table.
CallRule rule_for(uint64_t number);

// Whether the kernel takes an untraced thread back into the call, with no loss, if it is woken for nothing.
bool goes_on_unchanged(const SystemCall& call);

struct TimeOut {
  uint64_t length_ns = 0;
  int64_t result = 0;
  std::optional<uint64_t> left_ns;  // if the kernel has told
  bool is_for_each_part = false;    // it starts again whenever the call gets further
};

// `result` is what the call gave when it was woken.
std::optional<TimeOut> time_out_of(const SystemCall& call, const CallRule& rule, int64_t result);
// For a call whose time-out the kernel writes back.
void write_time_left(const SystemCall& call, const CallRule& rule, uint64_t left_ns);

// What io_uring_enter waits for.
struct CompletionWait {
  uint32_t completions = 0;
  std::optional<uint64_t> time_out_ns;
  bool is_opaque = false;  // weft cannot look at the ring, or tell when the time is up
};
CompletionWait completion_wait_of(const SystemCall& call);

}  // namespace weft::process
