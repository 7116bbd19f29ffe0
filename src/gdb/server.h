#pragma once

#include <functional>

#include "gdb/inferior.h"
#include "gdb/listener.h"

namespace weft::gdb {

// For what the user should hear at once, such as why a write or a connection was refused.
using Notify = std::function<void(const Error&)>;

enum class Ending : uint8_t {
  inferior_ended,
  detached,  // GDB has, or the standard input has ended
  signalled  // weft was asked to end
};

// Serves one GDB at a time, and waits for the next if one disconnects, or leaves a trace running.
Result<Ending> serve(Listener& listener, Inferior& inferior, const Notify& notify);

}  // namespace weft::gdb
