// Inflates debug sections ahead of libdw, whose zlib takes three times as long as libdeflate.
#pragma once

#include <libelf.h>

#include <vector>

#include "base/mapping.h"

struct Elf;

namespace weft::symbols {

// Makes the file's sections look as if they had never been compressed, for as long as the result lives. What
// it cannot inflate is left to libdw.
std::vector<Mapping> inflate_sections(Elf* file);

// For all that libelf is asked later. `contents` must outlive the file's use.
bool replace_contents(Elf_Scn* section, std::span<uint8_t> contents);

}  // namespace weft::symbols
