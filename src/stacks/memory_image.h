// Makes an ELF file of a module that is loaded: the vDSO, which has no file, or a library whose file is out
// of reach. Only root can open one that has been deleted.
#pragma once

#include <span>

#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::stacks {

// `wanted` is one of the module's mappings, and `maps` are all of the process's.
Result<Descriptor> copy_image_from_memory(pid_t task, const process::MemoryMap& wanted,
                                          std::span<const process::MemoryMap> maps);

}  // namespace weft::stacks
