// Reads the running kernel's memory, through a BPF program that is attached to nothing.
#pragma once

#include "base/descriptor.h"

namespace weft::kernel {

class MemoryReader {
 public:
  static Result<MemoryReader> open();

  // As many of the bytes as can be read, from the first on.
  [[nodiscard]] Bytes read(uint64_t address, size_t size) const;

 private:
  Descriptor page_;
  Descriptor program_;
};

}  // namespace weft::kernel
