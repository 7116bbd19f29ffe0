#pragma once

#include <sys/types.h>

namespace weft::process {

// The shell that started weft waits for weft, and takes the terminal back only if weft stops.
class JobControl {
 public:
  // If the launched command is stopped and weft has a terminal, weft stops too. Whichever of the two is then
  // continued, both go on.
  void stop_with(pid_t command);

 private:
  // The command has a process group of its own that uses the terminal, as an interactive shell has.
  bool takes_terminal_ = false;
};

}  // namespace weft::process
