// What the maps of compiled probes hold.
#pragma once

#include <cstdint>

#include "base/record.h"
#include "lang/ir.h"
#include "lang/limits.h"
#include "layout/shared_header.h"

namespace weft::codegen::ebpf {

// A row of an aggregation. It has as many buckets as its RowKind says.
struct MapRow {
  uint64_t count;
  uint64_t value;  // exclusive-or value_mask()
  uint64_t buckets[kHistogramBuckets];
};

constexpr uint32_t row_size(trace::AggregateKind kind) {
  return static_cast<uint32_t>(offsetof(MapRow, buckets) +
                               sizeof(uint64_t) * bucket_count(row_kind_of(kind)));
}

// With it, every minimum and maximum is an unsigned maximum, which can start from a zeroed row.
constexpr uint64_t value_mask(const trace::Aggregation& aggregation) {
  const uint64_t sign = aggregation.number == trace::NumberKind::signed_integer ? uint64_t{1} << 63 : 0;
  if (aggregation.kind == trace::AggregateKind::min) return ~sign;
  return aggregation.kind == trace::AggregateKind::max ? sign : 0;
}

constexpr uint32_t kMaxTables = 1024;

struct MapCounters {
  uint64_t lost_ring_full;
  uint64_t lost_returns;
  uint64_t faults;
  uint64_t lost_entries;
};

// The only value of an array that all programs of a recording share.
struct Control {
  uint64_t is_active;
  uint64_t stop_wanted;
  uint64_t pauses;
  MapRow empty_row;
  uint64_t variables[layout::kVariableCount];
  uint64_t dropped[kMaxTables];
  MapCounters probes[lang::kMaxProbes + 1];
};

// In the ring buffer, a record follows this. Its ticks are CLOCK_MONOTONIC, read after its room was
// reserved: what is reserved later than some moment is stamped later too.
struct EventPrefix {
  int32_t tid;
  int32_t pid;
};

// Tells a call in progress from all others.
struct CallKey {
  uint64_t stack_address;
  uint64_t site;
};

struct SavedCall {
  uint64_t saved;  // a bit for each slot, and kTimeSaved
  uint64_t time_ns;
  uint64_t slots[ir::kMaxEntrySlots];
};

constexpr int32_t kTimeSaved = 1 << ir::kMaxEntrySlots;

}  // namespace weft::codegen::ebpf
