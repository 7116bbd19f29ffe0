// Merges the rows of aggregations into one sorted table per action.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/field_value.h"
#include "trace/items.h"

namespace weft::analysis {

// Wide enough for signed and unsigned values together, which the sites of one wildcard can give.
using Number = std::variant<Int128, double>;

// What each expression after `by` reads as. Rows merge if these are equal, whatever their bytes were.
using Key = std::vector<std::string>;

struct Totals {
  uint64_t count = 0;
  std::optional<Number> value;  // the count for `count` and `hist`; empty for the extreme of nothing
  std::vector<uint64_t> buckets;
};

struct Row {
  Key key;
  Totals totals;
};

struct Table {
  trace::Aggregation aggregation;
  std::vector<std::string> key_names;
  std::vector<Row> rows;  // the largest value first; for `min`, the smallest
  uint64_t dropped = 0;
  bool is_exact = true;  // its probe's hits are the source's
};

// Both are inclusive.
struct BucketBounds {
  Int128 low;
  Int128 high;
};

BucketBounds bucket_bounds(size_t bucket);

class TableBuilder {
 public:
  void add(const trace::Aggregate& aggregate, const trace::Schema& keys,
           const std::function<Key(const trace::AggregateRow&)>& read_key);
  // In the order of the probes and their actions. Leaves the builder empty.
  std::vector<Table> take();

 private:
  struct Pending {
    Table table;
    std::map<Key, Totals> rows;
  };

  std::map<std::pair<uint32_t, uint32_t>, Pending> tables_;
};

}  // namespace weft::analysis
