#pragma once

#include <sys/types.h>

#include "base/descriptor.h"

namespace weft::process {

// Turns this process, a fresh child of the front end, into the keeper. It serves requests until the socket
// closes, then restores and detaches every target, and exits.
[[noreturn]] void become_keeper(Descriptor socket, pid_t front_end);

}  // namespace weft::process
