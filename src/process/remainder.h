// What is left of a system call that gave up half way because its thread was woken. The thread does it by
// further calls. Each method takes the program's own call, which is not kept here.
#pragma once

#include "process/interruptible_calls.h"
#include "process/remote_file.h"

namespace weft::process {

class Remainder {
 public:
  // None if the call has done all that it does undisturbed. Without `saw_cause`, no stop or signal is known
  // to have woken it, though another thread may have taken the signal.
  static std::optional<Remainder> of(const SystemCall& call, const CallRule& rule, int64_t result,
                                     bool saw_cause);

  // None if there is no way to go on. It may write a few words below the thread's red zone.
  [[nodiscard]] std::optional<SystemCall> next_step(const SystemCall& call, const CallRule& rule,
                                                    const std::optional<TimeOut>& time_out) const;

  enum class Progress : uint8_t { none, some, finished };
  // Takes the result of the step.
  Progress take(const SystemCall& call, const CallRule& rule, int64_t result, bool saw_cause);

  // What the program is to find, as if its own call had done all so far.
  [[nodiscard]] int64_t result() const { return result_; }

 private:
  explicit Remainder(int64_t result) : result_(result) {}

  [[nodiscard]] uint64_t done() const { return static_cast<uint64_t>(result_); }
  [[nodiscard]] bool polls_first() const {
    return (is_tcp_ || may_get_descriptors_) && !keeps_to_own_call_ && !peeks_;
  }
  bool plan(const SystemCall& call, const CallRule& rule, bool saw_cause);
  bool plan_bytes(const SystemCall& call, const CallRule& rule, bool saw_cause);
  bool plan_receiving(const SystemCall& call, const CallRule& rule, const RemoteFile& file);
  bool plan_messages(const SystemCall& call, const CallRule& rule);
  [[nodiscard]] std::optional<SystemCall> move_bytes(const SystemCall& call, const CallRule& rule) const;
  [[nodiscard]] std::optional<SystemCall> move_messages(const SystemCall& call) const;
  Progress take_wait(const SystemCall& call, const CallRule& rule, int64_t result);
  Progress take_count(const SystemCall& call, const CallRule& rule, uint64_t count, bool saw_cause);

  int64_t result_;
  uint64_t wanted_ = 0;
  uint64_t largest_step_ = UINT64_MAX;
  bool keeps_to_own_call_ = false;  // a seccomp filter may forbid any other
  bool is_stream_socket_ = false;
  bool is_tcp_ = false;  // only for one transfer: a call that makes several loses an error by itself
  bool peeks_ = false;
  bool may_get_descriptors_ = false;
  bool polls_next_ = false;
};

}  // namespace weft::process
