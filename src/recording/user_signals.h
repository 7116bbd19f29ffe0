// What Ctrl-C, kill and a closed terminal mean to a recording.
#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "base/descriptor.h"

namespace weft::recording {

// While it lives, these signals and SIGCHLD are read from a descriptor, and do not end weft.
class UserSignals {
 public:
  UserSignals();
  UserSignals(const UserSignals&) = delete;
  UserSignals& operator=(const UserSignals&) = delete;
  ~UserSignals();

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }

  // Returns whether any asked weft to end. `command` is the launched command while it runs: then they are
  // its to act on. The terminal has sent them to it too, but kill may have picked out weft alone, so such a
  // one is passed on unless the command is seen to get it.
  bool read(std::optional<pid_t> command);
  void note_command_got(int signal);
  // When read() must be called again, on the monotonic clock.
  [[nodiscard]] std::optional<uint64_t> deadline() const;

 private:
  struct Sighting {
    int signal = 0;
    uint64_t time_ns = 0;
  };

  sigset_t previous_mask_{};
  Descriptor descriptor_;
  std::vector<Sighting> to_pass_on_;
  Sighting last_seen_in_command_;
};

}  // namespace weft::recording
