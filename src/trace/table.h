// Totals as tables that describe themselves. Every output is written once, against these.
// The numbers of all enumerations here are stored in trace files.
#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "error/error.h"
#include "trace/stacks.h"

namespace weft::trace {

// Wide enough for signed and unsigned values together. In halves, since __int128 would pad every cell.
struct Integer {
  uint64_t low = 0;
  int64_t high = 0;
};

// Counts of the negative numbers, of zero, and of each power of two.
struct Histogram {
  std::vector<uint64_t> buckets;
  bool is_of_floats = false;  // a bucket then reaches up to the next one
};

// For quantiles. Each value is counted under one that is within 1 % of it. Not stored in files.
struct Distribution {
  std::map<long double, uint64_t> counts;
  long double least = 0;
  long double greatest = 0;
  bool is_of_floats = false;

  void add(const Distribution& more);
};

// Why a row's numbers may differ from the source's. Without any, they are exact.
struct Doubts {
  std::vector<Error> reasons;
};

using Names = std::vector<std::string>;
using CountsByName = std::vector<std::pair<std::string, uint64_t>>;  // not stored in files

// What is asked of a cell that holds something else is zero or empty, so a table from a file needs no checks.
struct Cell {
  using Value = std::variant<std::monostate, bool, Integer, double, std::string, StackId, Histogram, Doubts,
                             Names, CountsByName, std::shared_ptr<const Distribution>>;

  Cell() = default;
  template <typename T>
    requires(!std::integral<T> || std::same_as<T, bool>) && std::constructible_from<Value, T>
  Cell(T content) : value(std::move(content)) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Cell(T number) : Cell(__int128{number}) {}
  Cell(__int128 number) : value(Integer{static_cast<uint64_t>(number), static_cast<int64_t>(number >> 64)}) {}
  Cell(std::string_view text) : value(std::string(text)) {}
  template <typename T>
  Cell(const std::optional<T>& known) : Cell(known ? Cell(*known) : Cell()) {}

  template <typename T>
  [[nodiscard]] const T* get() const {
    return std::get_if<T>(&value);
  }
  [[nodiscard]] bool is_empty() const { return value.index() == 0; }
  [[nodiscard]] bool is_true() const { return get<bool>() != nullptr && *get<bool>(); }
  [[nodiscard]] uint64_t count() const { return static_cast<uint64_t>(integer()); }
  [[nodiscard]] __int128 integer() const;
  // Exact for every 64-bit integer and every double.
  [[nodiscard]] long double number() const;
  [[nodiscard]] const std::string& text() const;

  Value value;
};

// A feature names its columns by their places. Those are in files, so a new column goes at the end.
struct Row {
  std::vector<Cell> cells;

  const Cell& operator[](size_t column) const;
};

enum class ColumnType : uint8_t {
  plain = 0,  // text, a flag, or a number that is no amount
  count = 1,
  duration = 2,  // in nanoseconds
  percent = 3,
  address = 4,
  thread = 5,  // its id, by which --tid chooses rows
  stack = 6,
  frame = 7,   // a stack of one symbol
  caller = 8,  // the same, and it makes each row calls of its `frame`, which the first measure counts
  place = 9,   // text such as "orders.c:88", for `weft diff`: where most of the row is
};

// What becomes of a column when rows are merged.
enum class Role : uint8_t { key = 0, detail = 1, sum = 2, min = 3, max = 4 };

enum class InJson : uint8_t {
  always = 0,
  if_known = 1,
  never = 2,
  nested = 3,  // if known, and its name is OBJECT.MEMBER. The columns of one object follow one another
};

// It is left out of each output for which it has no name.
struct Column {
  std::string name;  // in JSON and on the page
  ColumnType type = ColumnType::plain;
  Role role = Role::detail;
  std::string title;  // in text
  // For a key, its label. A name that ends in _total is a counter's. Durations are in seconds there.
  std::string metric;
  std::string help;  // of the metric
  // In exports of stacks; for a key, its label. Without a stack, it makes each row a counter in Perfetto.
  std::string measure;
  InJson in_json = InJson::always;
  std::string samples;  // for an estimate, the column that counts the samples behind it; not stored in files
};

struct Table {
  std::string name;   // the `type` of its JSON lines, of which it has none without a name
  std::string title;  // on the page, where it is left out without one
  std::vector<Column> columns;
  std::vector<Row> rows;  // the most important first
  std::shared_ptr<const Stacks> stacks = std::make_shared<Stacks>();
  std::string warning;  // a sentence that goes with it wherever people read it

  // It says how the recording went, and so is printed also with -o. A column `lost` adds to the losses.
  bool is_closing = false;
  // A filter that it cannot follow then gets a notice, and is not refused.
  bool tolerates_filters = false;
  // Its first measure counts samples, and its second is what they stand for.
  bool is_sampled = false;
  std::string main_measure;                            // for formats that have room for one; else the first
  std::string left_out_metric = "weft_rows_left_out";  // counts the rows that are too many for metrics
  std::vector<std::pair<std::string, std::string>> labels;  // of all its metrics; not stored in files

  [[nodiscard]] std::optional<size_t> column_of(ColumnType type) const;
  // The innermost symbol of a cell's stack. Null if there is none.
  [[nodiscard]] const Symbol* symbol_in(const Cell& cell) const;
  // Adds the measures of `row` to `sum`, each by its role.
  void merge(Row& sum, const Row& row) const;
  // The largest first. Equal rows keep their order.
  void sort_by(size_t column);
};

// Whether `left` is the more extreme for a `min`, or else for a `max`. NaN never is.
bool ranks_before(Role role, const Cell& left, const Cell& right);

using TableList = std::vector<std::shared_ptr<const Table>>;

inline void add_table(TableList& tables, Table table) {
  tables.push_back(std::make_shared<const Table>(std::move(table)));
}

std::vector<const Table*> tables_named(const TableList& tables, std::string_view name);

}  // namespace weft::trace
