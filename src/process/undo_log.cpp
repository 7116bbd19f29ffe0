#include "process/undo_log.h"

#include <sys/mman.h>
#include <sys/syscall.h>

namespace weft::process {

// An entry is an address, a 16-bit size, the original bytes and the patched ones. Zeros end the log.

Result<UndoLog> UndoLog::create(RemoteCalls& calls) {
  const uint64_t page = WEFT_TRY(calls.system_call(
      "mmap", SYS_mmap,
      {0, kPageSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, ~uint64_t{0}, 0}));
  // Under mlockall(MCL_FUTURE), the whole would count against the target's limit.
  WEFT_TRY(calls.system_call("munlock", SYS_munlock, {page, kPageSize}));
  UndoLog log;
  log.start_ = RuntimeAddress(
      WEFT_TRY(calls.system_call("mremap", SYS_mremap, {page, kPageSize, kSize, MREMAP_MAYMOVE})));
  return log;
}

std::vector<layout::Edit> UndoLog::read(const Memory& memory, RuntimeAddress log) {
  std::vector<layout::Edit> edits;
  for (RuntimeAddress entry = log; entry - log < kSize;) {
    const uint16_t size = memory.read_value<uint16_t>(entry + 8).value_or(0);
    const Result<Bytes> bytes = memory.read(entry, 10 + 2 * size_t{size});
    if (size == 0 || !bytes) break;
    const auto original = bytes->begin() + 10;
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
  if (written_ + entries.size() + 16 > kSize) return error("target.too_many_edits");
  WEFT_TRY(memory.write(start_ + written_, entries));
  written_ += entries.size();
  return {};
}

void UndoLog::note_undone(const layout::Edit& edit) { undone_ += 10 + 2 * edit.original.size(); }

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
