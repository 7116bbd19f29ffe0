#include <algorithm>
#include <cstring>
#include <numeric>

#include "layout/slot_layout.h"
#include "layout/slot_readers.h"

namespace weft::layout {
namespace {

using Visitor = std::function<void(const TableRow&)>;

// Empty if a copy of the totals ends before it.
ByteView totals_of(const TableBytes& bytes, const TablePlace& table) {
  const uint32_t size = size_in_totals(table.keyed, table.kind);
  return slice(bytes.totals, table.offset, size).value_or(ByteView{});
}

// Of the tallies, at that offset. Empty if the thread has not needed it.
std::span<uint8_t> tally_page(const Slot& slot, size_t offset) {
  if (offset == 0) return slot.as<SlotHead>().counters;
  if (offset - kCountersSize < slot.totals().size())
    return slot.totals().subspan(offset - kCountersSize, kPageSize);
  const auto place = load_shared<uint32_t>(
      slot.head(), offsetof(SlotHead, tally_pages) + offset / kPageSize * sizeof(uint32_t));
  return place != 0 && place % kPageSize == 0 ? slot.at(place, kPageSize) : std::span<uint8_t>();
}

// In order and by words, since the thread may be running: whoever sees a count also sees its value.
void copy_words(ByteView from, uint8_t* to) {
  const auto* const words = reinterpret_cast<const uint64_t*>(from.data());
  for (size_t index = 0, count = from.size() / sizeof(uint64_t); index < count; index++) {
    const uint64_t word = __atomic_load_n(words + index, __ATOMIC_ACQUIRE);
    std::memcpy(to + index * sizeof word, &word, sizeof word);
  }
}

void visit_row(ByteView slot, size_t offset, const TablePlace& table, ByteView key, const Visitor& visit) {
  TableRow row{.schema = table.schema, .key = key};
  std::array<uint64_t, kHistogramBuckets> buckets;
  if (has_histogram(table.kind)) {
    for (size_t index = 0; index < buckets.size(); index++) {
      buckets[index] = load_shared<uint64_t>(slot, offset + index * sizeof(uint64_t));
    }
    row.buckets = buckets;
    row.value = load_shared<uint64_t>(slot, offset + offsetof(HistogramRow, sum));
    row.count = std::accumulate(
        buckets.begin(),
        table.kind == RowKind::quantiles ? buckets.begin() + kQuantileBuckets : buckets.end(), uint64_t{0});
  } else {
    row.count = load_shared<uint64_t>(slot, offset + offsetof(Totals, count));
    row.value = load_shared<uint64_t>(slot, offset + offsetof(Totals, value));
    if (table.kind == RowKind::wide_total) buckets[0] = load_shared<uint64_t>(slot, offset + sizeof(Totals));
    row.buckets = std::span(buckets).first(bucket_count(table.kind));
  }
  if (row.count != 0) visit(row);
}

void visit_keyed_rows(ByteView arena, const TableSpace& tables, const Visitor& visit) {
  Bytes key;
  size_t offset = 0;
  while (auto header = read_at<RecordHeader>(arena, offset)) {
    const TablePlace* table = tables.find(header->schema);
    const size_t key_size = header->size;
    if (table == nullptr || !table->keyed) return;
    if (key_size < sizeof(RecordHeader) || key_size > kMaxRecordSize || key_size % kRecordAlignment != 0)
      return;
    const auto entry = slice(arena, offset, key_size + row_size(table->kind));
    if (!entry) return;

    key.assign(entry->data(), entry->data() + key_size);
    header->ticks = 0;
    std::memcpy(key.data(), &*header, sizeof(RecordHeader));
    visit_row(arena, offset + key_size, *table, key, visit);
    offset += entry->size();
  }
}

}  // namespace

ProbeCounters read_probe_counters(const Slot& owner, uint32_t probe) {
  if (probe > kMaxProbes) return {};
  const ByteView slot = tally_page(owner, probe / kProbesInSlot * kPageSize);
  if (slot.empty()) return {};
  const size_t offset = size_t{probe % kProbesInSlot} * kCountersStride;
  return {.lost_ring_full = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, lost_ring_full)),
          .faults = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, faults)),
          .recorded = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, recorded)),
          .unwound = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, unwound)),
          .strays = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, strays)),
          .suspended_loads = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, suspended_loads)),
          .lost_entries = load_shared<uint64_t>(slot, offset + offsetof(ProbeCounters, lost_entries))};
}

std::optional<TablePlace> TableSpace::reserve(uint32_t schema, bool keyed, RowKind kind) {
  if (const TablePlace* known = find(schema)) return *known;
  const uint32_t size = size_in_totals(keyed, kind);
  if (const auto released = released_.find(size); released != released_.end()) {
    return places_[schema] = {schema, released_.extract(released).mapped(), keyed, kind};
  }
  const bool straddles = used_ % kPageSize + size > kPageSize;
  const uint32_t offset = straddles ? static_cast<uint32_t>(round_up(used_, kPageSize)) : used_;
  if (size > kTotalsSize - offset) return std::nullopt;
  const TablePlace place{schema, offset, keyed, kind};
  used_ = offset + size;
  places_.emplace(schema, place);
  return place;
}

void TableSpace::release(uint32_t schema) {
  if (const auto place = places_.extract(schema))
    released_.emplace(size_in_totals(place.mapped().keyed, place.mapped().kind), place.mapped().offset);
}

const TablePlace* TableSpace::find(uint32_t schema) const {
  const auto found = places_.find(schema);
  return found == places_.end() ? nullptr : &found->second;
}

TableBytes copy_tables(const Slot& slot, uint32_t extent) {
  TableBytes bytes;
  for (size_t offset = 0; offset < extent; offset += kPageSize) {
    const ByteView page = tally_page(slot, kCountersSize + offset);
    if (page.empty()) continue;
    bytes.totals.resize(std::min<size_t>(offset + kPageSize, extent));
    copy_words(page.first(bytes.totals.size() - offset), &bytes.totals[offset]);
  }
  for (const Slot::Entries& entries : slot.entries_of(offsetof(SlotHead, key_arena), kKeyArenaSize)) {
    const size_t offset = bytes.arena.size();
    bytes.arena.resize(offset + entries.bytes.size());
    copy_words(entries.bytes, bytes.arena.data() + offset);
  }
  return bytes;
}

void empty_tables(const Slot& slot, uint32_t extent) {
  for (size_t offset = 0; offset < extent; offset += kPageSize)
    std::ranges::fill(tally_page(slot, kCountersSize + offset), 0);
  slot.give_back_table(offsetof(SlotHead, key_arena), offsetof(SlotHead, key_index));
  slot.as<SlotHead>().key_arena_used = 0;
}

void read_tables(const TableBytes& bytes, const TableSpace& tables, const Visitor& visit) {
  for (const auto& [schema, table] : tables.places()) {
    const ByteView row = totals_of(bytes, table);
    if (!table.keyed && !row.empty()) visit_row(row, 0, table, {}, visit);
  }
  visit_keyed_rows(bytes.arena, tables, visit);
}

uint64_t read_dropped(const TableBytes& bytes, const TablePlace& table) {
  const ByteView use = totals_of(bytes, table);
  return table.keyed && !use.empty() ? load_shared<uint64_t>(use, offsetof(KeyedUse, dropped)) : 0;
}

}  // namespace weft::layout
