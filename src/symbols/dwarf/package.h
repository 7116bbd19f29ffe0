// Lets libdw read the split units of a .dwp package.
//
// Older versions of libdw know only .dwo files, and newer ones do not tell where a unit's part of a section
// begins. So each unit is shown to it as a .dwo file of its own: every skeleton is given the path of one copy
// of the package, whose section headers are rewritten before libdw opens it.
#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <unordered_map>

#include "symbols/elf/file.h"

namespace weft::symbols {

class Package {
 public:
  // `holder` has the skeletons. Null if either cannot be used.
  static std::unique_ptr<Package> open(const ElfFile& package, const ElfFile& holder);

  // The holder's, with the skeletons changed.
  [[nodiscard]] Dwarf* skeletons() const { return dwarf_.get(); }
  // Before libdw is first asked about the skeleton's other half.
  void show_unit(uint64_t id);

 private:
  struct Part {
    uint32_t offset = 0;
    uint32_t size = 0;
  };
  using Parts = std::map<std::string_view, Part>;  // by their sections' names

  bool read_index(ByteView index);
  bool open_skeletons(const ElfFile& holder);
  void redirect_skeletons(uint32_t path_offset);

  std::unordered_map<uint64_t, Parts> units_;
  Descriptor copy_;
  uint64_t copy_size_ = 0;
  Elf64_Ehdr header_{};
  std::vector<std::pair<std::string, Elf64_Shdr>> sections_;
  Mapping holder_;
  std::vector<Mapping> inflated_;
  Bytes strings_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_{nullptr, dwarf_end};
};

}  // namespace weft::symbols
