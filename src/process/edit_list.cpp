#include "process/edit_list.h"

#include <algorithm>

namespace weft::process {
namespace {

constexpr uint64_t kLongestRun = 64 << 10;

}  // namespace

EditList::EditList(std::vector<const layout::Edit*> edits) {
  std::ranges::sort(edits, {}, &layout::Edit::address);
  for (const layout::Edit* edit : edits) {
    const uint64_t page = round_down(edit->address.value, kPageSize);
    const uint64_t pages_end = runs_.empty() ? 0 : round_up(runs_.back().range.end.value, kPageSize);
    if (page >= pages_end) pages_++;
    if (runs_.empty() || page > pages_end || runs_.back().range.size() > kLongestRun)
      runs_.push_back({{edit->address, edit->address}});
    Run& run = runs_.back();
    run.range.end = std::max(run.range.end, edit->address + edit->patched.size());
    run.entries.push_back({static_cast<uint32_t>(edit->address - run.range.begin),
                           static_cast<uint32_t>(edit->patched.size()), bytes_.size()});
    append(bytes_, edit->patched);
    append(bytes_, edit->original);
  }
}

bool EditList::is_in(const Entry& entry, ByteView run) const {
  return std::ranges::equal(run.subspan(entry.place, entry.size),
                            ByteView(bytes_).subspan(entry.bytes, entry.size));
}

bool EditList::are_all_in(const Memory& memory) const {
  Bytes code;
  return std::ranges::all_of(runs_, [&](const Run& run) {
    code.resize(run.range.size());
    return memory.read_some(run.range.begin, code) == code.size() &&
           std::ranges::all_of(run.entries, [&](const Entry& entry) { return is_in(entry, code); });
  });
}

bool EditList::undo_in(const Memory& memory) const {
  Bytes code;
  for (const Run& run : runs_) {
    code.resize(run.range.size());
    if (memory.read_some(run.range.begin, code) != code.size()) return false;
    for (const Entry& entry : run.entries) {
      // Its library may have gone, and what is there now must not be written.
      if (!is_in(entry, code)) return false;
      std::ranges::copy(ByteView(bytes_).subspan(entry.bytes + entry.size, entry.size), &code[entry.place]);
    }
    if (!memory.write(run.range.begin, code)) return false;
  }
  return true;
}

}  // namespace weft::process
