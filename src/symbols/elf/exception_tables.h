// The entries of .eh_frame, and the landing pads that their exception tables name.
#pragma once

#include <optional>
#include <vector>

#include "symbols/elf/file.h"

namespace weft::symbols {

struct UnwindEntry {
  FileRange range;
  std::optional<FileAddress> exception_table;
};

// Sorted.
std::vector<UnwindEntry> read_unwind_entries(const ElfFile& file);
std::vector<FileAddress> read_landing_pads(const ElfFile& file, const std::vector<UnwindEntry>& entries);

}  // namespace weft::symbols
