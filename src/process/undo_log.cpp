#include "process/undo_log.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

namespace weft::process {

// An entry is an address, a 16-bit size, the original bytes and the patched ones. Zeros end the log.

namespace {

constexpr uint64_t kEntryHeadSize = 10;
constexpr uint64_t kLogEndSize = 16;
constexpr uint64_t kLargestLog = 32 << 20;

}  // namespace

uint64_t UndoLog::bytes_for(const layout::Plan& plan) {
  uint64_t bytes = plan.later_log_bytes + plan.semaphores.size() * (kEntryHeadSize + 2 * sizeof(uint16_t));
  for (const layout::Detour& detour : plan.added) {
    for (const layout::Edit& edit : detour.edits) bytes += kEntryHeadSize + 2 * edit.original.size();
  }
  return bytes;
}

uint64_t UndoLog::size_for(uint64_t bytes) {
  return std::min(round_up(bytes + bytes / 4 + (64 << 10), kPageSize), kLargestLog);
}

std::optional<uint64_t> UndoLog::size_needed_for(uint64_t bytes) const {
  if (written_ + bytes + kLogEndSize <= size_) return std::nullopt;
  return size_for(written_ + bytes);
}

Result<UndoLog> UndoLog::create(RemoteCalls& calls, uint64_t size) {
  const uint64_t page = WEFT_TRY(calls.system_call(
      "mmap", SYS_mmap,
      {0, kPageSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, ~uint64_t{0}, 0}));
  // Under mlockall(MCL_FUTURE), the whole would count against the target's limit.
  WEFT_TRY(calls.system_call("munlock", SYS_munlock, {page, kPageSize}));
  UndoLog log;
  log.size_ = size;
  log.start_ = RuntimeAddress(
      WEFT_TRY(calls.system_call("mremap", SYS_mremap, {page, kPageSize, size, MREMAP_MAYMOVE})));
  return log;
}

std::vector<layout::Edit> UndoLog::read(const Memory& memory, RuntimeAddress log) {
  std::vector<layout::Edit> edits;
  for (RuntimeAddress entry = log; entry - log < kLargestLog;) {
    const uint16_t size = memory.read_value<uint16_t>(entry + 8).value_or(0);
    const Result<Bytes> bytes = memory.read(entry, kEntryHeadSize + 2 * size_t{size});
    if (size == 0 || !bytes) break;
    const auto original = bytes->begin() + kEntryHeadSize;
    edits.push_back(
        {*read_at<RuntimeAddress>(*bytes, 0), {original, original + size}, {original + size, bytes->end()}});
    entry = entry + bytes->size();
  }
  return edits;
}

void UndoLog::add(const layout::Edit& edit) {
  append(unwritten_, bytes_of(edit.address));
  append(unwritten_, bytes_of(static_cast<uint16_t>(edit.original.size())));
  append(unwritten_, edit.original);
  append(unwritten_, edit.patched);
}

Result<void> UndoLog::flush(const Memory& memory) {
  const Bytes entries = std::exchange(unwritten_, {});
  if (written_ + entries.size() + kLogEndSize > size_) return error("target.too_many_edits");
  WEFT_TRY(memory.write(start_ + written_, entries));
  written_ += entries.size();
  return {};
}

void UndoLog::note_undone(const layout::Edit& edit) { undone_ += kEntryHeadSize + 2 * edit.original.size(); }

bool UndoLog::is_mostly_undone() const { return undone_ > kPageSize / 8 && 2 * undone_ > written_; }

Result<void> UndoLog::write_anew(std::span<const layout::Edit> edits, const Memory& memory) {
  for (const layout::Edit& edit : edits) add(edit);
  Bytes entries = std::exchange(unwritten_, {});
  const size_t size = entries.size();
  entries.resize(std::max(size, written_));
  WEFT_TRY(memory.write(start_, entries));
  written_ = size;
  undone_ = 0;
  return {};
}

}  // namespace weft::process
