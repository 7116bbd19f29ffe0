#include "recording/collector/map_reader.h"

#include "layout/slot_layout.h"

namespace weft::recording {

void read_process_maps(int32_t pid, const layout::SharedHeader& header, const layout::Pool& pool,
                       uint64_t ticks, MapsById& maps) {
  if (maps.empty()) return;
  const ir::MapContents::Clock clock{steady_ns(header, ticks), header.pauses};
  const bool is_whole = layout::for_each_entry(header.maps, pool, [&](ByteView entry) {
    const EntryHeader head = *read_at<EntryHeader>(entry, 0);
    const auto map = maps.find(head.map);
    if (map != maps.end() && head.key_size < entry.size())
      map->second.add(pid, entry.first(head.key_size), entry.subspan(head.key_size), clock);
  });
  for (auto& [id, map] : maps) map.may_lack_entries |= !is_whole;
}

void read_thread_spans(int32_t pid, int32_t tid, const layout::SharedHeader& header, const layout::Slot& slot,
                       uint64_t ticks, MapsById& maps) {
  for (auto& [id, map] : maps) {
    if (!map.shape.local) continue;
    const auto word = layout::load_shared<uint64_t>(
        slot.head(), offsetof(layout::SlotHead, locals) + *map.shape.local * sizeof(uint64_t));
    const std::array<int64_t, 2> key = {0, tid};
    map.add(pid, bytes_of(key), bytes_of(word), {steady_ns(header, ticks), header.pauses});
  }
}

void move_entries(MapsById& from, MapsById& to, bool spans_are_abandoned) {
  for (auto& [id, map] : from) {
    ir::MapContents& all = to.try_emplace(id, ir::MapContents{map.shape}).first->second;
    for (ir::MapContents::Entry& entry : std::exchange(map.entries, {})) {
      entry.is_abandoned = spans_are_abandoned;
      all.add(std::move(entry));
    }
    all.left_out += std::exchange(map.left_out, 0);
    all.may_lack_entries |= map.may_lack_entries;
  }
}

}  // namespace weft::recording
