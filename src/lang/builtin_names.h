// The $names that the language defines.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::lang {

struct BuiltinName {
  enum class Kind : uint8_t {
    argument,
    reg,
    rip,
    eflags,
    retval,
    duration,
    args,
    locals,
    regs,
    stack,
    caller,
    pid,
    tid,
    cpu,
    error_number,
    kernel_counter,
  };

  Kind kind = Kind::argument;
  unsigned number = 0;  // of the argument, the Register or the ir::KernelCounter
};

// Names are without their $.
std::optional<BuiltinName> find_builtin(std::string_view name);
std::vector<std::string> builtin_names();

}  // namespace weft::lang
