#pragma once

#include <map>
#include <vector>

#include "layout/plan.h"
#include "process/memory.h"

namespace weft::process {

// Edits to a stopped process's code, tried on copies of its pages and then written a page at a time.
class EditBatch {
 public:
  explicit EditBatch(const Memory& memory) : memory_(memory) {}

  // Fails unless the code holds the edit's original bytes.
  Result<void> apply(const layout::Edit& edit);
  // Leaves the code alone unless it holds the edit's patched bytes: its library may be gone.
  void undo(const layout::Edit& edit);
  // If one page cannot be written, those before it are put back.
  Result<void> commit();

 private:
  struct Page {
    Bytes before;  // empty if the page is not mapped
    Bytes after;
  };

  uint8_t* byte_at(RuntimeAddress address);
  bool replace(RuntimeAddress address, ByteView expected, ByteView replacement);

  const Memory& memory_;
  std::map<RuntimeAddress, Page> pages_;
};

}  // namespace weft::process
