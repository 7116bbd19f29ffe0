#include "features/diff/changes.h"

#include <algorithm>
#include <cmath>

namespace weft::diff {
namespace {

// In standard deviations. A profile has hundreds of rows, so two would mark several by chance.
constexpr long double kLeastSignificant = 3;

struct Side {
  const NamedTable& table;
  const trace::Row* row;

  [[nodiscard]] trace::Cell cell(std::string_view name) const {
    const std::vector<trace::Column>& columns = table.table.columns;
    const auto column = std::ranges::find(columns, name, &trace::Column::name);
    if (column == columns.end()) return {};
    if (row == nullptr) return column->role == trace::Role::sum ? trace::Cell(0) : trace::Cell();
    return (*row)[static_cast<size_t>(column - columns.begin())];
  }

  // Samples fall at random, so n of them scatter by the root of n.
  [[nodiscard]] long double variance(const trace::Column& estimate) const {
    const long double weight = cell(estimate.name).number();
    return weight * weight / std::max<long double>(cell(estimate.samples).number(), 1);
  }

  [[nodiscard]] bool is_exact() const {
    return table.is_exact && (row == nullptr || std::ranges::none_of(row->cells, [](const trace::Cell& it) {
                                return it.get<trace::Doubts>() != nullptr &&
                                       !it.get<trace::Doubts>()->reasons.empty();
                              }));
  }
};

void add_changes(std::vector<Change>& changes, const Side& before, const Side& after) {
  const Side& shown = after.row != nullptr ? after : before;
  for (const size_t index : shown.table.measures) {
    const trace::Column& measure = shown.table.table.columns[index];
    Change change{&shown.table,
                  shown.row,
                  index,
                  index == shown.table.measures.front(),
                  before.cell(measure.name),
                  after.cell(measure.name)};
    if (change.before.is_empty() == change.after.is_empty() && change.size() == 0) continue;
    if (!measure.samples.empty())
      change.is_significant =
          change.size() > kLeastSignificant * std::sqrt(before.variance(measure) + after.variance(measure));
    change.is_exact = before.is_exact() && after.is_exact();
    changes.push_back(std::move(change));
  }
}

}  // namespace

long double Change::size() const {
  const long double size = std::abs(after.number() - before.number());
  return std::isnan(size) ? 0 : size;
}

std::vector<Change> changes_between(const NamedTable& before, const NamedTable& after) {
  std::vector<Change> changes;
  for (const auto& [name, index] : after.rows) {
    const auto earlier = before.rows.find(name);
    add_changes(changes,
                {before, earlier != before.rows.end() ? &before.table.rows[earlier->second] : nullptr},
                {after, &after.table.rows[index]});
  }
  for (const auto& [name, index] : before.rows) {
    if (!after.rows.contains(name))
      add_changes(changes, {before, &before.table.rows[index]}, {after, nullptr});
  }
  std::ranges::stable_sort(changes, {}, [](const Change& it) {
    return std::tuple(!it.is_main, it.is_main ? 0 : it.measure, it.is_significant == false, -it.size());
  });
  return changes;
}

}  // namespace weft::diff
