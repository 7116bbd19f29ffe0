#pragma once

#include <sys/types.h>

#include <csignal>
#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace weft::process {

// A command that weft runs as its own child, with weft's streams, environment and signal state.
class Command {
 public:
  // The child waits before its exec, so that the keeper can seize it.
  static Result<std::unique_ptr<Command>> prepare(const std::vector<std::string>& words, pid_t keeper);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command() = default;

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Fails with `command.not_found` or `command.not_executable` if the exec does.
  Result<void> start();
  // Without it, start() is about to fail.
  [[nodiscard]] bool seems_executable() const;
  void kill() const;
  // Its exit status as a shell gives it, if it has ended.
  std::optional<int> poll_status();
  // Once it has a status; 0 if no signal ended it.
  [[nodiscard]] int fatal_signal() const { return fatal_signal_; }

 private:
  Command(pid_t pid, std::string name, Descriptor socket)
      : pid_(pid), name_(std::move(name)), socket_(std::move(socket)) {}

  pid_t pid_;
  std::string name_;
  Descriptor socket_;
  std::optional<int> status_;
  int fatal_signal_ = 0;
};

}  // namespace weft::process
