// All edits of a process in one block, by address, for the work that each forked child needs: a large map of
// detours takes ten times as long to walk.
#pragma once

#include <span>
#include <vector>

#include "layout/plan.h"
#include "process/memory.h"

namespace weft::process {

class EditList {
 public:
  explicit EditList(std::vector<const layout::Edit*> edits);

  [[nodiscard]] size_t pages() const { return pages_; }
  [[nodiscard]] bool are_all_in(const Memory& memory) const;
  // Returns false if some may be left.
  [[nodiscard]] bool undo_in(const Memory& memory) const;

 private:
  struct Entry {
    uint32_t place = 0;  // in its run
    uint32_t size = 0;
    size_t bytes = 0;  // where the patched ones are in `bytes_`; the original ones follow
  };
  // Of pages in a row that all have edits.
  struct Run {
    RuntimeRange range;
    std::vector<Entry> entries;
  };

  [[nodiscard]] bool is_in(const Entry& entry, ByteView run) const;

  std::vector<Run> runs_;
  Bytes bytes_;
  size_t pages_ = 0;
};

}  // namespace weft::process
