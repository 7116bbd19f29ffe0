// A launched wrapper is traced through to the program that it executes. Nothing tells beforehand which that
// will be, so a probe that does not match waits, and is refused only at the end.
#pragma once

#include <map>

#include "process/wrappers.h"
#include "recording/traced_process.h"

namespace weft::recording {

class WrappedLaunch {
 public:
  explicit WrappedLaunch(Workshop& workshop) : workshop_(workshop) {}

  // For each program that the command executes, before it gets its probes. Says whether it is a wrapper.
  bool take_program(const process::NewTarget& target);
  [[nodiscard]] bool was_wrapper(process::TargetId id) const { return wrappers_.contains(id); }
  // Once a process has its probes, tells the user which of them are still waiting.
  void tell_of_unmatched(TracedProcess& process);
  [[nodiscard]] Result<void> check_all_matched() const;

 private:
  // Of those that the recording began with.
  [[nodiscard]] std::vector<uint32_t> user_probes() const;

  Workshop& workshop_;
  process::WrapperChain chain_;
  std::set<process::TargetId> wrappers_;
  std::string first_wrapper_;  // empty if the command is none
  bool is_in_wrapper_ = false;
  bool has_news_ = false;
  std::map<uint32_t, Error> causes_;  // by probe: why the latest program did not have it
};

}  // namespace weft::recording
