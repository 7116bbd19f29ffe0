// The $names that the language defines.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lang/syntax.h"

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
// Built in too, unless a probe sets a variable of that name.
bool is_fallback_name(std::string_view name, Realm realm);
std::vector<std::string> builtin_names();

}  // namespace weft::lang
