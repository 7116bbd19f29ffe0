// The relocations that are applied at load time.
#pragma once

#include <vector>

#include "symbols/elf/file.h"

namespace weft::symbols {

void for_each_relocation(const ElfFile& file, const std::function<void(const Relocation&)>& visit);

class RelocationIndex {
 public:
  explicit RelocationIndex(const ElfFile& file);

  [[nodiscard]] std::optional<Relocation> at(FileAddress address) const;

  // A large program has a million.
  struct Entry {
    FileAddress address;
    const uint8_t* stored = nullptr;  // its Elf64_Rela; null if it is packed
  };

 private:
  const ElfFile& file_;
  std::vector<Entry> entries_;  // sorted
};

}  // namespace weft::symbols
