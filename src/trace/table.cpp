#include "trace/table.h"

#include <algorithm>
#include <cmath>

namespace weft::trace {
namespace {

Cell sum_of(const Cell& left, const Cell& right) {
  if (const auto* more = right.get<Histogram>(); more != nullptr && left.get<Histogram>() != nullptr) {
    Histogram sum = *left.get<Histogram>();
    sum.is_of_floats |= more->is_of_floats;
    sum.buckets.resize(std::max(sum.buckets.size(), more->buckets.size()));
    for (size_t bucket = 0; bucket < more->buckets.size(); bucket++)
      sum.buckets[bucket] += more->buckets[bucket];
    return sum;
  }
  using Shared = std::shared_ptr<const Distribution>;
  if (left.get<Shared>() != nullptr && right.get<Shared>() != nullptr) {
    Distribution sum = **left.get<Shared>();
    sum.add(**right.get<Shared>());
    return std::make_shared<const Distribution>(std::move(sum));
  }
  if (left.get<double>() != nullptr || right.get<double>() != nullptr)
    return static_cast<double>(left.number() + right.number());
  // Cells come from files, so a sum must not be undefined.
  return static_cast<__int128>(static_cast<unsigned __int128>(left.integer()) +
                               static_cast<unsigned __int128>(right.integer()));
}

}  // namespace

void Distribution::add(const Distribution& more) {
  if (more.counts.empty()) return;
  least = counts.empty() ? more.least : std::min(least, more.least);
  greatest = counts.empty() ? more.greatest : std::max(greatest, more.greatest);
  is_of_floats |= more.is_of_floats;
  for (const auto& [value, count] : more.counts) counts[value] += count;
}

StackId Stacks::intern(const Stack& stack) {
  std::string key(reinterpret_cast<const char*>(stack.symbols.data()),
                  stack.symbols.size() * sizeof(uint32_t));
  const auto [entry, is_new] = ids_.try_emplace(key += stack.is_cut ? "c" : "", StackId(stacks.size()));
  if (is_new) stacks.push_back(stack);
  return entry->second;
}

StackId Stacks::add_frame(Symbol symbol) {
  stacks.push_back({{add(std::move(symbol))}});
  return StackId(stacks.size() - 1);
}

__int128 Cell::integer() const {
  const auto* halves = get<Integer>();
  return halves != nullptr ? __int128{halves->high} << 64 | halves->low : 0;
}

long double Cell::number() const {
  return get<double>() != nullptr ? *get<double>() : static_cast<long double>(integer());
}

const std::string& Cell::text() const {
  static const std::string kNone;
  return get<std::string>() != nullptr ? *get<std::string>() : kNone;
}

const Cell& Row::operator[](size_t column) const {
  static const Cell kEmpty;
  return column < cells.size() ? cells[column] : kEmpty;
}

std::optional<size_t> Table::column_of(ColumnType type) const {
  const auto found = std::ranges::find(columns, type, &Column::type);
  return found != columns.end() ? std::optional<size_t>(found - columns.begin()) : std::nullopt;
}

const Symbol* Table::symbol_in(const Cell& cell) const {
  const StackId* id = cell.get<StackId>();
  if (id == nullptr || (*stacks)[*id].symbols.empty()) return nullptr;
  return &stacks->symbols[(*stacks)[*id].symbols.front()];
}

void Table::merge(Row& sum, const Row& row) const {
  for (size_t column = 0; column < std::min(columns.size(), sum.cells.size()); column++) {
    const Role role = columns[column].role;
    if (role == Role::key || role == Role::detail || row[column].is_empty()) continue;
    if (sum[column].is_empty() || (role != Role::sum && ranks_before(role, row[column], sum[column]))) {
      sum.cells[column] = row[column];
    } else if (role == Role::sum) {
      sum.cells[column] = sum_of(sum[column], row[column]);
    }
  }
}

void Table::sort_by(size_t column) {
  std::ranges::stable_sort(rows, [&](const Row& left, const Row& right) {
    return ranks_before(Role::max, left[column], right[column]);
  });
}

bool ranks_before(Role role, const Cell& left, const Cell& right) {
  if (std::isnan(left.number()) || std::isnan(right.number())) return !std::isnan(left.number());
  return role == Role::min ? left.number() < right.number() : left.number() > right.number();
}

std::vector<const Table*> tables_named(const TableList& tables, std::string_view name) {
  std::vector<const Table*> found;
  for (const auto& table : tables) {
    if (table->name == name) found.push_back(table.get());
  }
  return found;
}

}  // namespace weft::trace
