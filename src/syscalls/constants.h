// The names of flags, codes, signals and error numbers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::syscalls {

struct Constant {
  uint64_t value = 0;
  std::string_view name;
};

// The bits under `code_mask` are one of `codes`, and the others are `flags`, where an earlier one wins.
struct Constants {
  std::string_view name;
  uint64_t code_mask = 0;
  std::vector<Constant> codes;
  std::vector<Constant> flags;
  bool is_wide = false;  // all 64 bits count

  // "O_RDONLY|O_CLOEXEC". What has no name is a number.
  void append(std::string& out, uint64_t value) const;
  // The flag that closes a new descriptor at exec, or 0.
  [[nodiscard]] uint64_t close_on_exec() const;
};

// Null if there is no such set.
const Constants* constants_called(std::string_view name);

// The kernel's own codes for a call that a signal has interrupted. A program sees EINTR, or a new attempt.
bool is_restart_code(int number);
// "ENOENT"
std::string errno_name(int number);

}  // namespace weft::syscalls
