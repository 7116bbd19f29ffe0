#pragma once

#include <sys/mman.h>

#include <string>

#include "base/descriptor.h"
#include "support/checks.h"

namespace weft::fuzz {

// For code that wants a path or a descriptor.
class MemoryFile {
 public:
  explicit MemoryFile(ByteView content = {}) { must(write_all(file_.get(), content)); }

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }
  [[nodiscard]] std::string content() const { return must(read_file(path())); }

 private:
  Descriptor file_{memfd_create("fuzz", MFD_CLOEXEC)};
};

}  // namespace weft::fuzz
