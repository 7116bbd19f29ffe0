#pragma once

#include <sys/types.h>

#include <optional>

#include "base/address.h"
#include "base/descriptor.h"

namespace weft::process {

// One address space, whichever of its threads live. Like a debugger, it can write to read-only code.
class Memory {
 public:
  Memory() = default;
  static Result<Memory> open(pid_t task);

  // Returns how many bytes there were before the first unmapped one.
  [[nodiscard]] size_t read_some(RuntimeAddress address, std::span<uint8_t> buffer) const;
  // Unlike that, it stops at a guard page, unless the target has become non-dumpable. `task` is any thread.
  [[nodiscard]] size_t read_permitted(pid_t task, RuntimeAddress address, std::span<uint8_t> buffer) const;
  Result<Bytes> read(RuntimeAddress address, size_t size) const;
  Result<void> write(RuntimeAddress address, ByteView bytes) const;

  template <typename T>
  [[nodiscard]] std::optional<T> read_value(RuntimeAddress address) const {
    T value;
    if (read_some(address, {reinterpret_cast<uint8_t*>(&value), sizeof value}) != sizeof value)
      return std::nullopt;
    return value;
  }

 private:
  Descriptor file_;
};

}  // namespace weft::process
