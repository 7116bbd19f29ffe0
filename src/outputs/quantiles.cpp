#include "outputs/quantiles.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::outputs {
namespace {

using trace::NumberKind;

long double number_in(uint64_t bits, NumberKind kind) {
  if (kind == NumberKind::floating) return std::bit_cast<double>(bits);
  return kind == NumberKind::signed_integer ? static_cast<long double>(static_cast<int64_t>(bits))
                                            : static_cast<long double>(bits);
}

long double middle_of(uint64_t group, uint64_t bucket, NumberKind kind) {
  constexpr int kExponentBias = 1023;
  const auto power = static_cast<int>(group % kNegativeGroup);
  const auto low = static_cast<long double>(bucket + (power == 0 ? 0 : kQuantileBuckets));
  const long double middle =
      kind == NumberKind::floating
          ? std::ldexp(low + 0.5L, std::max(power, 1) - kExponentBias - int{kQuantileBits})
          : std::floor(std::ldexp(low + 0.5L, std::clamp(power - 1, 0, 64)));
  return group >= kNegativeGroup ? -middle : middle;
}

}  // namespace

trace::Distribution distribution_of(const trace::AggregateRow& row, uint64_t group, NumberKind kind) {
  if (row.buckets.size() < kHistogramBuckets) return {};
  const long double one = number_in(row.buckets[kGreatestBits], kind);
  const long double other = number_in(~row.buckets[kGreatestComplement], kind);
  if (std::isnan(one) || std::isnan(other)) return {};
  trace::Distribution result{{}, std::min(one, other), std::max(one, other), kind == NumberKind::floating};
  for (size_t bucket = 0; bucket < kQuantileBuckets; bucket++) {
    // Zero and infinity are alone in their rows, so this makes them exact.
    if (row.buckets[bucket] != 0)
      result.counts[std::clamp(middle_of(group, bucket, kind), result.least, result.greatest)] +=
          row.buckets[bucket];
  }
  return result;
}

trace::Cell value_at(const trace::Cell& cell, const Quantile& quantile) {
  const auto* shared = cell.get<std::shared_ptr<const trace::Distribution>>();
  if (shared == nullptr || (*shared)->counts.empty()) return {};
  const trace::Distribution& distribution = **shared;
  unsigned __int128 total = 0;
  for (const auto& [value, count] : distribution.counts) total += count;
  const unsigned __int128 rank = (total * quantile.per_thousand + 999) / 1000;
  long double found = rank == total ? distribution.greatest : distribution.least;
  unsigned __int128 seen = 0;
  for (auto next = distribution.counts.begin(); rank > 1 && rank < total && seen < rank; ++next) {
    found = next->first;
    seen += next->second;
  }
  return distribution.is_of_floats ? trace::Cell(static_cast<double>(found))
                                   : trace::Cell(static_cast<__int128>(found));
}

}  // namespace weft::outputs
