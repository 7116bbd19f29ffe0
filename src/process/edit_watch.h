// A program can undo weft's edits without meaning to: MADV_DONTNEED, or mapping its file again, brings back
// the file's bytes. Nothing announces that, so the keeper looks from time to time.
#pragma once

#include <span>
#include <vector>

#include "process/code_map.h"
#include "process/memory.h"

namespace weft::process {

struct LostEdits {
  std::vector<layout::DetourId> undone;       // each of their edits is in place, or as it was originally
  std::vector<layout::DetourId> overwritten;  // the program has put other code there
  size_t pages_read = 0;
};

// Code that is no longer mapped is not lost: its library has been unloaded.
LostEdits find_lost_edits(const CodeMap& code, std::span<const layout::DetourId> detours,
                          const Memory& memory, pid_t task);

// When to look. A look at many pages comes more seldom, so that the cost stays the same.
class EditWatch {
 public:
  // A large map is looked at in parts, between which the keeper serves the threads.
  [[nodiscard]] std::vector<layout::DetourId> next_part(const CodeMap& code);
  void note_part(size_t pages_read);
  void note_check(size_t pages_read);
  [[nodiscard]] uint64_t ns_since_check() const;
  [[nodiscard]] uint64_t ns_until_check() const;

 private:
  uint64_t checked_ns_ = 0;
  uint64_t interval_ns_ = 0;
  layout::DetourId next_detour_ = 0;
  uint64_t began_ns_ = 0;
  size_t pages_so_far_ = 0;
};

}  // namespace weft::process
