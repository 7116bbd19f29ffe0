#include <algorithm>
#include <numeric>

#include "layout/slot_layout.h"
#include "layout/slot_readers.h"

namespace weft::layout {
namespace {

using Visitor = std::function<void(const TableRow&)>;

uint32_t size_in_totals(bool keyed, bool histogram) { return keyed ? sizeof(KeyedUse) : row_size(histogram); }

// Empty if a copy of the totals ends before it.
ByteView totals_of(TableBytes bytes, const TablePlace& table) {
  const uint32_t size = size_in_totals(table.keyed, table.histogram);
  return slice(bytes.totals, table.offset - offsetof(SlotHead, totals), size).value_or(ByteView{});
}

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
void visit_keyed_rows(ByteView arena, const TableSpace& tables, const Visitor& visit) {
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
    visit_row(arena, offset + key_size, *table, key, visit);
    offset += entry->size();
  }
}

}  // namespace

ProbeCounters read_probe_counters(std::span<const uint8_t> slot, uint32_t probe) {
  if (probe > kMaxProbes) return {};
  const size_t offset = offsetof(SlotHead, probes) + probe * sizeof(ProbeCounters);
  return {.lost_ring_full = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, lost_ring_full)),
          .faults = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, faults)),
          .recorded = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, recorded)),
          .unwound = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, unwound)),
          .strays = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, strays)),
          .suspended_loads = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, suspended_loads))};
}

std::optional<TablePlace> TableSpace::reserve(uint32_t schema, bool keyed, bool histogram) {
  if (const TablePlace* known = find(schema)) return *known;
  const uint32_t size = size_in_totals(keyed, histogram);
  if (const auto released = released_.find(size); released != released_.end()) {
    return places_[schema] = {schema, released_.extract(released).mapped(), keyed, histogram};
  }
  if (size > kTotalsSize - used_) return std::nullopt;
  const TablePlace place{schema, static_cast<uint32_t>(offsetof(SlotHead, totals) + used_), keyed, histogram};
  used_ += size;
  places_.emplace(schema, place);
  return place;
}

void TableSpace::release(uint32_t schema) {
  if (const auto place = places_.extract(schema))
    released_.emplace(size_in_totals(place.mapped().keyed, place.mapped().histogram), place.mapped().offset);
}

const TablePlace* TableSpace::find(uint32_t schema) const {
  const auto found = places_.find(schema);
  return found == places_.end() ? nullptr : &found->second;
}

TableBytes tables_in(std::span<const uint8_t> slot, const SlotGeometry& geometry) {
  TableBytes bytes{.totals = slot.subspan(offsetof(SlotHead, totals), kTotalsSize)};
  if (!geometry.keyed_tables) return bytes;
  const auto used = load_shared<uint32_t>(slot, offsetof(SlotHead, key_arena_used));
  bytes.arena = slot.subspan(SlotMap(geometry).key_arena, std::min(used, kKeyArenaSize));
  return bytes;
}

void read_tables(TableBytes bytes, const TableSpace& tables, const Visitor& visit) {
  for (const auto& [schema, table] : tables.places()) {
    const ByteView row = totals_of(bytes, table);
    if (!table.keyed && !row.empty()) visit_row(row, 0, table, {}, visit);
  }
  visit_keyed_rows(bytes.arena, tables, visit);
}

uint64_t read_dropped(TableBytes bytes, const TablePlace& table) {
  const ByteView use = totals_of(bytes, table);
  return table.keyed && !use.empty() ? load_shared<uint64_t>(use, offsetof(KeyedUse, dropped)) : 0;
}

}  // namespace weft::layout
