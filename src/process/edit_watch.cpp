#include "process/edit_watch.h"

#include <algorithm>
#include <array>
#include <tuple>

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

struct LostEdits {
  std::vector<layout::DetourId> undone;       // each of their edits is in place, or as it was originally
  std::vector<layout::DetourId> overwritten;  // the program has put other code there
  size_t pages_read = 0;
};

// Code that is no longer mapped is not lost: its library has been unloaded.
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

}  // namespace

// A debugger's breakpoints lie over the edits. Without the front end, nobody tells of unloaded libraries.
bool EditWatch::is_on() const {
  return tracee_.has_hooks && !tracee_.has_ended && !tracee_.is_debugged() &&
         tracee_.shared().header().unattended == 0;
}

void EditWatch::report(std::span<const layout::DetourId> lost) {
  ProbesLost news{.target = tracee_.id, .longest_ns = monotonic_ns() - checked_ns_};
  for (const layout::DetourId id : lost) {
    for (const layout::Resumption& moved : tracee_.code().find(id)->resumptions)
      news.sites.push_back(moved.address);
  }
  if (!news.sites.empty()) tracee_.ask_front_end(news);
}

void EditWatch::check(std::span<const layout::DetourId> detours, pid_t task) {
  if (!is_on()) return;
  LostEdits lost = find_lost_edits(tracee_.code(), detours, tracee_.space.memory, task);
  std::ranges::copy(lost.overwritten, std::back_inserter(lost.undone));
  report(lost.undone);
}

void EditWatch::check_all(pid_t task) {
  if (!is_on()) return;
  const CodeMap& code = tracee_.code();
  if (!code.all_edits().are_all_in(tracee_.space.memory)) check(code.all_detours(), task);
  note_check(code.all_edits().pages());
}

std::optional<uint64_t> EditWatch::review() {
  if (!is_on() || tracee_.ending || tracee_.threads.empty()) return std::nullopt;
  if (ns_until_check() != 0) return ns_until_check();
  if (next_detour_ == 0) began_ns_ = monotonic_ns();
  const std::vector<layout::DetourId> part = tracee_.code().detours_from(next_detour_, kDetoursInOnePart);
  next_detour_ = part.size() == kDetoursInOnePart ? part.back() + 1 : 0;
  const LostEdits lost =
      find_lost_edits(tracee_.code(), part, tracee_.space.memory, tracee_.threads.begin()->first);
  report(lost.overwritten);
  if (!lost.undone.empty()) {
    layout::Plan again;
    for (const layout::DetourId id : lost.undone) again.added.push_back(*tracee_.code().find(id));
    if (pauser_.stop_awake(pauser_.disturbed_by(again)))
      std::ignore = tracee_.installation->redo(lost.undone, tracee_.stopped_process());
    // The threads ran on until they had stopped.
    report(lost.undone);
    pauser_.resume_all();
  }
  pages_so_far_ += lost.pages_read;
  if (next_detour_ == 0) {
    note_check(std::exchange(pages_so_far_, 0));
    checked_ns_ = began_ns_;
  }
  return ns_until_check();
}

// A look at many pages comes more seldom, so that the cost stays the same.
void EditWatch::note_check(size_t pages_read) {
  checked_ns_ = monotonic_ns();
  interval_ns_ = kShortestCheckIntervalNs + pages_read * kCheckIntervalPerPageNs;
}

void EditWatch::inherit(const EditWatch& parent) {
  checked_ns_ = parent.checked_ns_;
  interval_ns_ = parent.interval_ns_;
}

uint64_t EditWatch::ns_until_check() const {
  return interval_ns_ - std::min(interval_ns_, monotonic_ns() - checked_ns_);
}

}  // namespace weft::process
