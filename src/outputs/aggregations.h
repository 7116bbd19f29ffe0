// Makes one sorted table of each aggregating action of a probe.
#pragma once

#include <map>

#include "outputs/errors.h"
#include "outputs/values.h"

namespace weft::outputs {

// Its columns are the expressions after `by`, and then these. Their strings are spelled for the output.
// kDetail is a Histogram, a Distribution or the average.
struct AggregationTable {
  enum Measure : uint8_t { kValue, kHits, kDetail, kMeasureCount };

  trace::Aggregation aggregation;
  std::string location;
  uint64_t dropped = 0;
  bool is_exact = true;  // its probe's hits are the source's
  std::shared_ptr<trace::Table> table = std::make_shared<trace::Table>();

  [[nodiscard]] size_t key_count() const { return table->columns.size() - kMeasureCount; }
  // For quantiles: the count, a column for each of kQuantiles, and the keys.
  [[nodiscard]] trace::Table with_quantiles() const;
  // The column that answers the action, unless that is quantiles.
  [[nodiscard]] size_t main_column() const;
};

// Both are inclusive.
struct BucketBounds {
  analysis::Int128 low;
  analysis::Int128 high;
};

BucketBounds bucket_bounds(size_t bucket);

class AggregationBuilder {
 public:
  AggregationBuilder(Format format, analysis::SymbolNames& symbols) : format_(format), symbols_(symbols) {}

  // Rows merge if their keys read the same, whatever their bytes were.
  void add(const trace::Aggregate& aggregate, const trace::Schema& keys, const std::string& location);
  // In the order of the probes and their actions. Leaves the builder empty.
  std::vector<AggregationTable> take(const trace::Summary* summary);

 private:
  struct Pending {
    AggregationTable result;
    std::map<std::string, trace::Row> rows;
    std::map<std::string, trace::Distribution> distributions;
  };

  trace::Cell key_cell(const analysis::FieldValue& value, trace::AddressSpaceId space, std::string& reading);

  Format format_;
  analysis::SymbolNames& symbols_;
  JsonWriter json_;
  std::map<std::pair<uint32_t, uint32_t>, Pending> tables_;
};

}  // namespace weft::outputs
