// What Ctrl-C, kill and a closed terminal mean to a recording.
#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "base/descriptor.h"
#include "process/job_control.h"

namespace weft::recording {

// While it lives, these signals and SIGCHLD are read from a descriptor, and do not end weft.
class UserSignals {
 public:
  // Forks, if there is a command.
  explicit UserSignals(bool has_command);
  UserSignals(const UserSignals&) = delete;
  UserSignals& operator=(const UserSignals&) = delete;
  ~UserSignals();

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }

  // Returns whether any asked weft to end. `command` is the launched command while it runs: then they are
  // its to act on. One that was sent to weft alone, and not to its whole process group, is passed on.
  // If the command has stopped, weft may stop here too.
  bool read(std::optional<pid_t> command);
  // When read() must be called again, on the monotonic clock.
  [[nodiscard]] std::optional<uint64_t> deadline() const;

 private:
  struct Sighting {
    int signal = 0;
    uint64_t time_ns = 0;
  };

  void start_witness(const sigset_t& signals);
  void hear_witness(uint64_t now);

  sigset_t previous_mask_{};
  Descriptor descriptor_;
  std::vector<Sighting> to_pass_on_;
  // A process that only reports what the group was sent, which no signal says of itself.
  pid_t witness_ = 0;
  Descriptor witness_reports_;
  Sighting last_sent_to_group_;
  process::JobControl job_control_;
};

}  // namespace weft::recording
