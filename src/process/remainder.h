// What is left of a system call that gave up half way because its thread was woken. The thread does it by
// further calls. Each method takes the program's own call, which is not kept here.
#pragma once

#include "process/interruptible_calls.h"
#include "process/remote_file.h"
#include "process/step_list.h"

namespace weft::process {

class Remainder {
 public:
  // None if the call has done all that it does undisturbed. Without `saw_cause`, no stop or signal is known
  // to have woken it, though another thread may have taken the signal.
  static std::optional<Remainder> of(const SystemCall& call, const CallRule& rule, int64_t result,
                                     bool saw_cause, ControlRoom room);

  // Sends the thread into the next step. Returns false if there is no way to go on.
  bool start_step(const SystemCall& call, const CallRule& rule, const std::optional<TimeOut>& time_out,
                  Registers& registers);
  [[nodiscard]] const StartedStep& step() const { return step_; }

  enum class Progress : uint8_t { none, some, finished };
  // Takes the result of the step.
  Progress take(const SystemCall& call, const CallRule& rule, int64_t result, bool saw_cause);
  // A recvmmsg that is woken after some messages keeps its error for the next call. A tracer must see that.
  [[nodiscard]] bool may_have_left_error() const { return may_have_left_error_; }

  // What the program is to find, as if its own call had done all so far.
  [[nodiscard]] int64_t result() const { return result_; }

 private:
  // What a step is to move of an array of iovecs.
  struct Span {
    uint64_t array = 0;
    uint64_t count = 0;
    uint64_t done = 0;
    uint64_t most = 0;
    uint64_t sum_at = 0;
  };

  Remainder(int64_t result, ControlRoom room) : result_(result), room_(room) {}

  [[nodiscard]] uint64_t done() const { return static_cast<uint64_t>(result_); }
  [[nodiscard]] bool polls_first() const {
    return (is_tcp_ || avoids_descriptors_) && !keeps_to_own_call_ && !peeks_;
  }
  bool plan(const SystemCall& call, const CallRule& rule, bool saw_cause);
  bool plan_bytes(const SystemCall& call, const CallRule& rule, bool saw_cause);
  bool plan_receiving(const SystemCall& call, const CallRule& rule, const RemoteFile& file);
  bool plan_messages(const SystemCall& call, const CallRule& rule);
  void add_transfer(StepList& steps, const SystemCall& call, const CallRule& rule);
  void add_bytes(StepList& steps, const SystemCall& call, const CallRule& rule);
  void add_messages(StepList& steps, const SystemCall& call, const CallRule& rule);
  void add_pieces(StepList& steps, const SystemCall& call, const CallRule& rule, const Span& span);
  StepList::Step step_for_array(StepList& steps, const SystemCall& call, const CallRule& rule, uint64_t array,
                                uint64_t count) const;
  [[nodiscard]] bool sends_quietly(const CallRule& rule) const;
  Progress take_wait(const SystemCall& call, const CallRule& rule, int64_t result);
  Progress take_count(const SystemCall& call, const CallRule& rule, uint64_t count, bool saw_cause);

  int64_t result_;
  ControlRoom room_;
  StartedStep step_;
  uint64_t wanted_ = 0;
  uint64_t step_size_ = 0;
  uint64_t largest_step_ = UINT64_MAX;
  bool keeps_to_own_call_ = false;  // a seccomp filter may forbid any other
  bool is_stream_socket_ = false;
  bool is_tcp_ = false;  // only for one transfer: a call that makes several loses an error by itself
  bool peeks_ = false;
  bool knows_room_ = false;
  bool avoids_descriptors_ = false;  // the room for them is unknown, so they are left for the next call
  bool may_have_left_error_ = false;
  bool polls_next_ = false;
};

}  // namespace weft::process
