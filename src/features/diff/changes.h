// What differs between two tables of one name.
#pragma once

#include "features/diff/recorded.h"

namespace weft::diff {

struct Change {
  const NamedTable* side = nullptr;  // the later one, if that has the row
  const trace::Row* row = nullptr;
  size_t measure = 0;  // a column of that
  bool is_main = false;
  trace::Cell before;  // empty for a row that is absent, unless the measure is a sum
  trace::Cell after;
  std::optional<bool> is_significant;  // for samples: whether it is more than their scatter
  bool is_exact = true;

  [[nodiscard]] long double size() const;
};

// Those of the main measure come first, and the largest first among them.
std::vector<Change> changes_between(const NamedTable& before, const NamedTable& after);

}  // namespace weft::diff
