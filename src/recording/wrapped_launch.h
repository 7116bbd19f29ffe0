// A launched wrapper is traced through to the program that it executes. Nothing tells beforehand which that
// will be, so a probe that does not match waits, and is refused only at the end.
#pragma once

#include <set>

#include "process/wrappers.h"
#include "recording/traced_process.h"

namespace weft::recording {

class WrappedLaunch {
 public:
  explicit WrappedLaunch(RecordingContext& context) : context_(context) {}

  // For each program that the command executes, before it gets its probes. Says whether it is a wrapper.
  bool take_program(const process::NewTarget& target);
  // For a target that has ended in an exec, once the collector knows. Says whether it was a wrapper.
  bool take_exec(process::TargetId ended);
  // Once a process has its probes, tells the user which of them are still waiting.
  void tell_of_unmatched(TracedProcess& process);
  [[nodiscard]] Result<void> check_all_matched() const;

 private:
  // As `weft calls` does by default. A wrapper is the executable only until it executes another.
  [[nodiscard]] bool profiles_executable() const;
  // Of those that the recording began with.
  [[nodiscard]] std::vector<uint32_t> user_probes() const;

  RecordingContext& context_;
  process::WrapperChain chain_;
  std::set<process::TargetId> wrappers_;
  std::string first_wrapper_;  // empty if the command is none
  bool is_in_wrapper_ = false;
  bool has_news_ = false;
};

}  // namespace weft::recording
