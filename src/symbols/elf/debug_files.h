// Finds the files that hold an ELF file's debug information. Each is checked to belong to it.
#pragma once

#include <memory>
#include <string>

#include "symbols/elf/file.h"

namespace weft::symbols {

// By build ID, then by .gnu_debuglink; under `root`, then under "/"; then from a symbol server. Null if there
// is none.
std::unique_ptr<ElfFile> find_debug_file(const ElfFile& file, const std::string& root);

// The file that dwz moved shared entries to, which `debug_file` knows by this name and build ID.
std::unique_ptr<ElfFile> find_supplement(const ElfFile& debug_file, const std::string& name,
                                         ByteView build_id, const std::string& root);

// The .dwp file with the split units of `debug_file`. Each unit is checked by its own id.
std::unique_ptr<ElfFile> find_package(const ElfFile& file, const ElfFile& debug_file,
                                      const std::string& root);

// MiniDebugInfo: a compressed symbol table inside the file. Null if there is none.
std::unique_ptr<ElfFile> open_embedded_symbols(const ElfFile& file);

// The package that installed the file. Empty if dpkg knows of none.
std::string debian_package_of(const ElfFile& file, const std::string& root);

}  // namespace weft::symbols
