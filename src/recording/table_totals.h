// The aggregations of all threads, merged as each thread ends.
#pragma once

#include <map>
#include <unordered_map>

#include "layout/slot_readers.h"
#include "trace/items.h"

namespace weft::recording {

// Reserves the aggregation's place. Two spaces that reserve the same ones in the same order are equal.
std::optional<layout::TablePlace> reserve_table(layout::TableSpace& tables,
                                                const trace::Aggregation& aggregation, bool keyed);

class TableTotals {
 public:
  void define(const trace::Aggregation& aggregation, bool keyed);
  void add_thread(std::span<const uint8_t> slot, const layout::SlotGeometry& geometry,
                  trace::AddressSpaceId space);
  // In the order of their probes and actions.
  std::vector<trace::Aggregate> take();

 private:
  struct Table {
    trace::Aggregate aggregate;
    layout::TablePlace place;
    std::unordered_map<std::string, size_t> row_of_key;
  };

  layout::TableSpace places_;
  std::map<uint32_t, Table> tables_;
};

}  // namespace weft::recording
