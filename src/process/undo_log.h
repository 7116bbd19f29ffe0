// A copy of the keeper's edits that stays in the target, so that the next weft can clean up after one that
// was killed.
#pragma once

#include <optional>
#include <vector>

#include "layout/plan.h"
#include "process/remote_calls.h"

namespace weft::process {

// Starts each code region.
struct RegionHeader {
  static constexpr uint64_t kMagic = 0x3176'2d74'6665'77cc;

  uint64_t magic = kMagic;
  uint64_t size = 0;
  RuntimeAddress undo_log;  // 0 once the edits are undone
  uint64_t undo_log_size = 0;
};
static_assert(sizeof(RegionHeader) <= layout::kRegionHeaderSize);

class UndoLog {
 public:
  // Of the entries that the plan adds.
  static uint64_t bytes_for(const layout::Plan& plan);
  // For so many bytes of entries, and some more.
  static uint64_t size_for(uint64_t bytes);
  static Result<UndoLog> create(RemoteCalls& calls, uint64_t size);
  // Oldest first.
  static std::vector<layout::Edit> read(const Memory& memory, RuntimeAddress log);

  [[nodiscard]] RuntimeRange range() const { return {start_, start_ + size_}; }
  // Of the larger log that must take its place, if so many more bytes do not fit.
  [[nodiscard]] std::optional<uint64_t> size_needed_for(uint64_t bytes) const;
  void add(const layout::Edit& edit);
  Result<void> flush(const Memory& memory);
  // The edit has been undone. Its entry does no harm, and stays until the log is written anew.
  void note_undone(const layout::Edit& edit);
  [[nodiscard]] bool is_mostly_undone() const;
  Result<void> write_anew(std::span<const layout::Edit> edits, const Memory& memory);

 private:
  RuntimeAddress start_;
  uint64_t size_ = 0;
  uint64_t written_ = 0;
  uint64_t undone_ = 0;
  Bytes unwritten_;
};

}  // namespace weft::process
