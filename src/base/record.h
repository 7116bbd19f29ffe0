// The frame of a record: what a probe writes, a ring carries and a trace file stores.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft {

// Values follow it directly, where the record's schema says. Records are padded to kRecordAlignment, and
// padding holds anything. An aggregation's key is a record too, with zero for its ticks and its padding.
struct [[gnu::packed]] RecordHeader {
  uint64_t ticks;
  uint32_t schema;
  uint16_t size;  // of the whole record, padded
};

constexpr size_t kRecordAlignment = 8;
constexpr size_t kMaxRecordSize = 4096;

// Locates a string's or a stack's bytes, which follow the record's fixed part.
struct [[gnu::packed]] TailSpan {
  uint16_t offset;  // from the start of the record
  uint16_t size;
};

// Bucket 0 counts negative values, bucket 1 zeros, and bucket 2 + k the values from 2^k to 2^(k+1) - 1.
constexpr size_t kHistogramBuckets = 66;

}  // namespace weft
