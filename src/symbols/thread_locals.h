// Finds thread-local storage from what ELF files say, without asking the target's C library.
#pragma once

#include <span>

#include "symbols/module.h"
#include "symbols/terms.h"

namespace weft::symbols {

// Of the byte at `offset` in the image's block. Null if the file gives no way to it. In a thread that has
// not got the block yet, the address is unreadable.
TermRef thread_local_address(const Image& image, std::span<const Image> process, uint64_t offset);

// Null if the image is not the C library.
TermRef errno_address(const Image& image, std::span<const Image> process);

}  // namespace weft::symbols
