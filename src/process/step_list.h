// The system calls by which a thread does the rest of a transfer. They lie below its red zone, and it makes
// them from a small routine. A tracer takes it back after the first. Without one, the routine makes the
// others, adds the counts up, restores the registers and returns to the program.
#pragma once

#include <vector>

#include "process/system_call.h"

namespace weft::process {

// A thread that has been sent into the first step of a list.
class StartedStep {
 public:
  [[nodiscard]] bool is_about_to_call(const Registers& registers) const;
  [[nodiscard]] bool is_in_call(const Registers& registers) const;
  // There was no room for the routine.
  [[nodiscard]] bool needs_tracer() const { return needs_tracer_; }
  // Does what the routine would do with the step's result. Returns what that adds to the total.
  [[nodiscard]] uint32_t count(const SystemCall& call, int64_t result) const;
  // Restores all but the call's number, arguments and result.
  void leave(Registers& registers) const;

 private:
  friend class StepList;

  uint64_t frame_ = 0;
  uint64_t after_call_ = 0;
  uint64_t stack_pointer_ = 0;
  uint64_t own_rip_ = 0;
  uint64_t own_rsp_ = 0;
  uint64_t own_rbx_ = 0;
  bool needs_tracer_ = false;
};

class StepList {
 public:
  struct Step {
    uint64_t number = 0;
    std::array<uint64_t, 6> arguments{};
    // After a positive result, a count of 32 bits is added to a sum, and some bytes are copied.
    uint64_t count_at = 0;  // 0: the count is the result
    uint64_t sum_at = 0;    // 0: the sum is the total
    uint64_t copy_from = 0;
    uint64_t copy_to = 0;
    uint32_t copy_size = 0;
    uint32_t full_count = 0;  // the next step is made only after this count
  };

  // `call` is the program's own.
  explicit StepList(const SystemCall& call) : call_(call) {}

  // Returns the address that the bytes will have.
  uint64_t lend(ByteView bytes);
  void add(const Step& step) { steps_.push_back(step); }
  // `registers` show the program's call, which has done `total` so far. None if the stack has no room.
  std::optional<StartedStep> start(Registers& registers, int64_t total, ControlRoom room);

  // If an earlier tracer has left the thread in a step, this makes the registers show the program's call
  // with its total, and gives the room that was known of it.
  static std::optional<ControlRoom> take_back(pid_t pid, pid_t tid, Registers& registers);

 private:
  [[nodiscard]] uint64_t bottom() const;

  SystemCall call_;
  Bytes image_;  // it grows downwards
  std::vector<Step> steps_;
};

}  // namespace weft::process
