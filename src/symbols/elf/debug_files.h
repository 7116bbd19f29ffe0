// Finds the local files that hold an ELF file's debug information. Each is checked to belong to it.
#pragma once

#include <memory>
#include <string>

#include "symbols/elf/file.h"

namespace weft::symbols {

// By build ID, then by .gnu_debuglink; under `root`, then under "/". Null if there is none.
std::unique_ptr<ElfFile> find_debug_file(const ElfFile& file, const std::string& root);

// The file that dwz moved shared entries to, which `debug_file` knows by this name and build ID.
std::unique_ptr<ElfFile> find_supplement(const ElfFile& debug_file, const std::string& name,
                                         ByteView build_id, const std::string& root);

}  // namespace weft::symbols
