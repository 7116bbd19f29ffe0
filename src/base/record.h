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

// Quantiles have a row for each power of two, which is their last key. Its buckets divide that evenly, and
// the two after them are the greatest of the values' bits, and of their complements.
constexpr unsigned kQuantileBits = 6;
constexpr size_t kQuantileBuckets = 1U << kQuantileBits;
constexpr size_t kGreatestBits = kQuantileBuckets;
constexpr size_t kGreatestComplement = kQuantileBuckets + 1;
static_assert(kGreatestComplement < kHistogramBuckets);
// In that key. Below it is a double's exponent, or 0 for integers under 64, 1 for those under 128, and so on.
constexpr uint64_t kNegativeGroup = 1U << 11;

// What a row has besides its count and its value. A wide total has one bucket: the upper half of its sum.
enum class RowKind : uint8_t { total, wide_total, histogram, quantiles };

constexpr size_t bucket_count(RowKind kind) {
  return kind == RowKind::total ? 0 : kind == RowKind::wide_total ? 1 : kHistogramBuckets;
}

}  // namespace weft
