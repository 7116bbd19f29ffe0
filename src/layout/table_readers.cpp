#include <algorithm>
#include <numeric>

#include "layout/slot_layout.h"
#include "layout/slot_readers.h"

namespace weft::layout {
namespace {

using Visitor = std::function<void(const TableRow&)>;

void visit_row(ByteView slot, size_t offset, const TablePlace& table, ByteView key, const Visitor& visit) {
  TableRow row{.schema = table.schema, .key = key};
  std::array<uint64_t, kHistogramBuckets> buckets;
  if (table.histogram) {
    for (size_t index = 0; index < buckets.size(); index++) {
      buckets[index] = load_shared<uint64_t>(slot, offset + index * sizeof(uint64_t));
    }
    row.buckets = buckets;
    row.count = std::accumulate(buckets.begin(), buckets.end(), uint64_t{0});
  } else {
    row.count = load_shared<uint64_t>(slot, offset + offsetof(Totals, count));
    row.value = load_shared<uint64_t>(slot, offset + offsetof(Totals, value));
  }
  if (row.count != 0) visit(row);
}

// Walks the arena and not the index, whose untouched pages a read would allocate.
void visit_keyed_rows(ByteView slot, const SlotMap& map, const TableSpace& tables, const Visitor& visit) {
  const auto used = load_shared<uint32_t>(slot, offsetof(SlotHead, key_arena_used));
  const ByteView arena = slot.subspan(map.key_arena, std::min(used, kKeyArenaSize));
  Bytes key;
  size_t offset = 0;
  while (auto header = read_at<RecordHeader>(arena, offset)) {
    const TablePlace* table = tables.find(header->schema);
    const size_t key_size = header->size;
    if (table == nullptr || !table->keyed) return;
    if (key_size < sizeof(RecordHeader) || key_size > kMaxRecordSize || key_size % kRecordAlignment != 0)
      return;
    const auto entry = slice(arena, offset, key_size + row_size(table->histogram));
    if (!entry) return;

    key.assign(entry->data(), entry->data() + key_size);
    header->ticks = 0;
    std::memcpy(key.data(), &*header, sizeof(RecordHeader));
    visit_row(slot, map.key_arena + offset + key_size, *table, key, visit);
    offset += entry->size();
  }
}

}  // namespace

ProbeCounters read_probe_counters(std::span<const uint8_t> slot, uint32_t probe) {
  if (probe > kMaxProbes) return {};
  const size_t offset = offsetof(SlotHead, probes) + probe * sizeof(ProbeCounters);
  return {.lost_ring_full = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, lost_ring_full)),
          .faults = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, faults)),
          .recorded = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, recorded))};
}

std::optional<TablePlace> TableSpace::reserve(uint32_t schema, bool keyed, bool histogram) {
  if (const TablePlace* known = find(schema)) return *known;
  const uint32_t size = keyed ? sizeof(KeyedUse) : row_size(histogram);
  if (size > kTotalsSize - used_) return std::nullopt;
  const TablePlace place{schema, static_cast<uint32_t>(offsetof(SlotHead, totals) + used_), keyed, histogram};
  used_ += size;
  places_.emplace(schema, place);
  return place;
}

const TablePlace* TableSpace::find(uint32_t schema) const {
  const auto found = places_.find(schema);
  return found == places_.end() ? nullptr : &found->second;
}

void read_tables(std::span<const uint8_t> slot, const SlotGeometry& geometry, const TableSpace& tables,
                 const Visitor& visit) {
  for (const auto& [schema, table] : tables.places()) {
    if (!table.keyed) visit_row(slot, table.offset, table, {}, visit);
  }
  if (geometry.keyed_tables) visit_keyed_rows(slot, SlotMap(geometry), tables, visit);
}

uint64_t read_dropped(std::span<const uint8_t> slot, const TablePlace& table) {
  return table.keyed ? load_shared<uint64_t>(slot, table.offset + offsetof(KeyedUse, dropped)) : 0;
}

}  // namespace weft::layout
