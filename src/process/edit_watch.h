// A program can undo weft's edits without meaning to: MADV_DONTNEED, or mapping its file again, brings back
// the file's bytes. Nothing announces that, so the keeper looks from time to time.
#pragma once

#include "process/pauser.h"

namespace weft::process {

class EditWatch {
 public:
  EditWatch(Tracee& tracee, Pauser& pauser) : tracee_(tracee), pauser_(pauser) {}

  // Puts back the edits that have been undone. Returns how soon to call it again, if at all.
  std::optional<uint64_t> review();
  // These only report. `task` is any thread that still has the memory.
  void check(std::span<const layout::DetourId> detours, pid_t task);
  void check_all(pid_t task);
  // All edits are in place now.
  void note_check(size_t pages_read = 0);
  void inherit(const EditWatch& parent);

 private:
  [[nodiscard]] bool is_on() const;
  void report(std::span<const layout::DetourId> lost);
  [[nodiscard]] uint64_t ns_until_check() const;

  Tracee& tracee_;
  Pauser& pauser_;
  uint64_t checked_ns_ = 0;
  uint64_t interval_ns_ = 0;
  // A large map is looked at in parts, between which the keeper serves the threads.
  layout::DetourId next_detour_ = 0;
  uint64_t began_ns_ = 0;
  size_t pages_so_far_ = 0;
};

}  // namespace weft::process
