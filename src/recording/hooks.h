// Weft's own probes, which tell the keeper what it cannot see through ptrace.
#pragma once

#include <memory>
#include <vector>

#include "lang/ir.h"
#include "stacks/images.h"

namespace weft::recording {

struct Hook {
  enum class Kind : uint8_t {
    libraries,     // the loader changes its list
    signal_state,  // see process/signal_repair.h
    attach,        // the program is about to trace a process, perhaps a child that is still being cleaned
    leak_check,    // LeakSanitizer is about to trace the process itself
    gs_change,     // the program is about to set GS
    filter,        // the program is about to install a seccomp filter
    memory_lock,   // the program is about to lock its memory, and weft's would take it past its limit
    renaming,      // the program may have renamed another thread
  };

  Kind kind = Kind::libraries;
  FileAddress address;
  std::shared_ptr<const ir::Program> program;
};

// Why a hook of this kind asks weft to leave, if it does.
std::optional<Error> reason_for_stop(Hook::Kind hook, int32_t pid);

std::optional<Hook> loader_hook_in(const LoadedImage& image);
std::vector<Hook> safety_hooks_in(const LoadedImage& image, int32_t pid);
// For $comm. A thread that renames itself is seen by the others.
std::vector<Hook> renaming_hooks_in(const LoadedImage& image);

}  // namespace weft::recording
