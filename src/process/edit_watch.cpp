#include "process/edit_watch.h"

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr uint64_t kShortestCheckIntervalNs = 100'000'000;
constexpr uint64_t kCheckIntervalPerPageNs = 5'000'000;

constexpr size_t kDetoursInOnePart = 2000;

struct DetourEdit {
  const layout::Edit* edit = nullptr;
  layout::DetourId detour = 0;
};

// For edits in the order of their addresses.
class CodeWindow {
 public:
  explicit CodeWindow(const Memory& memory) : memory_(memory) {}

  // Empty if it is not mapped.
  ByteView bytes_at(const layout::Edit& edit) {
    if (reads_ == 0 || edit.address + edit.patched.size() > begin_ + size_) {
      begin_ = edit.address;
      size_ = memory_.read_some(begin_, bytes_);
      reads_++;
    }
    return slice(ByteView(bytes_).first(size_), edit.address - begin_, edit.patched.size())
        .value_or(ByteView{});
  }

  [[nodiscard]] size_t reads() const { return reads_; }

 private:
  const Memory& memory_;
  std::array<uint8_t, kPageSize> bytes_{};
  RuntimeAddress begin_;
  size_t size_ = 0;
  size_t reads_ = 0;
};

bool holds_code_at(std::span<const MemoryMap> maps, RuntimeAddress address) {
  return std::ranges::any_of(
      maps, [&](const MemoryMap& map) { return map.executable && map.range.contains(address); });
}

}  // namespace

LostEdits find_lost_edits(const CodeMap& code, std::span<const layout::DetourId> detours,
                          const Memory& memory, pid_t task) {
  std::vector<DetourEdit> edits;
  for (const layout::DetourId id : detours) {
    const layout::Detour* detour = code.find(id);
    if (detour == nullptr) continue;
    for (const layout::Edit& edit : detour->edits) edits.push_back({&edit, id});
  }
  std::ranges::sort(edits, {}, [](const DetourEdit& it) { return it.edit->address; });

  CodeWindow window(memory);
  std::optional<Result<std::vector<MemoryMap>>> maps;
  std::map<layout::DetourId, bool> is_overwritten;
  for (const auto& [edit, detour] : edits) {
    const ByteView found = window.bytes_at(*edit);
    if (found.empty() || std::ranges::equal(found, edit->patched)) continue;
    if (!maps) maps = read_maps(task);
    if (*maps && holds_code_at(**maps, edit->address))
      is_overwritten[detour] |= !std::ranges::equal(found, edit->original);
  }
  LostEdits lost{.pages_read = window.reads()};
  for (const auto& [detour, overwritten] : is_overwritten)
    (overwritten ? lost.overwritten : lost.undone).push_back(detour);
  return lost;
}

std::vector<layout::DetourId> EditWatch::next_part(const CodeMap& code) {
  if (next_detour_ == 0) {
    began_ns_ = monotonic_ns();
    pages_so_far_ = 0;
  }
  std::vector<layout::DetourId> part = code.detours_from(next_detour_, kDetoursInOnePart);
  next_detour_ = part.size() == kDetoursInOnePart ? part.back() + 1 : 0;
  return part;
}

void EditWatch::note_part(size_t pages_read) {
  pages_so_far_ += pages_read;
  if (next_detour_ != 0) return;
  note_check(pages_so_far_);
  checked_ns_ = began_ns_;
}

void EditWatch::note_check(size_t pages_read) {
  checked_ns_ = monotonic_ns();
  interval_ns_ = kShortestCheckIntervalNs + pages_read * kCheckIntervalPerPageNs;
}

uint64_t EditWatch::ns_since_check() const { return monotonic_ns() - checked_ns_; }

uint64_t EditWatch::ns_until_check() const { return interval_ns_ - std::min(interval_ns_, ns_since_check()); }

}  // namespace weft::process
