// The totals of a trace file, by names that stay the same from one run or build to the next.
#pragma once

#include "error/result.h"
#include "trace/table.h"

namespace weft::diff {

struct NamedTable {
  std::string name;   // its `type` in JSON, or the title of an aggregation
  std::string title;  // it is left out of text without one
  trace::Table table;
  std::vector<size_t> measures;        // the main one first
  std::map<std::string, size_t> rows;  // by what their keys are called
  bool is_exact = true;
};

struct Recorded {
  std::string kind;  // the command, and what it sampled
  uint64_t duration_ns = 0;
  bool is_whole = true;
  std::vector<NamedTable> tables;
};

Result<Recorded> read_recorded(const std::string& path);

// Ids and addresses differ from run to run, so they tell no rows apart.
bool is_lasting_key(const trace::Column& column);

}  // namespace weft::diff
