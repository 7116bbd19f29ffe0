// The vFile packets, by which GDB reads the program, its libraries and /proc as the target sees them.
#pragma once

#include <map>
#include <string>

#include "base/descriptor.h"
#include "gdb/packet.h"

namespace weft::gdb {

class TargetFiles {
 public:
  explicit TargetFiles(int32_t pid) : pid_(pid) {}

  // `packet` is past "vFile:". Files can only be read.
  Result<std::string> handle(PacketReader& packet);

 private:
  [[nodiscard]] Descriptor open_in_target(const std::string& path, int flags) const;
  Result<std::string> open(PacketReader& packet);
  Result<std::string> read(PacketReader& packet);
  Result<std::string> describe(PacketReader& packet);
  Result<std::string> read_link(PacketReader& packet) const;
  [[nodiscard]] int find(uint64_t number) const;

  int32_t pid_;
  std::map<uint64_t, Descriptor> open_;  // by their numbers
};

}  // namespace weft::gdb
