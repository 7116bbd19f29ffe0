// A wrapper is a command that may only prepare for another program, and then execute it in its own place.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

namespace weft::process {

// By the last part of the path. docs/commands.md has the list.
bool is_listed_wrapper(std::string_view path);

// The programs that one process runs, one after the other.
class WrapperChain {
 public:
  // The process has just executed the next. Returns its name if it is a wrapper.
  std::optional<std::string> take_program(pid_t pid);

 private:
  std::string script_;  // the latest
};

}  // namespace weft::process
