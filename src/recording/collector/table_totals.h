// The aggregations of all threads, merged as each thread ends or has its tables emptied.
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
  // Its rows stay, and go on if it is defined again.
  void release(uint32_t schema) { places_.release(schema); }
  void add_thread(const layout::TableBytes& bytes, trace::AddressSpaceId space);
  void add_thread(const layout::Slot& slot, trace::AddressSpaceId space) {
    add_thread(layout::copy_tables(slot, places_.extent()), space);
  }
  // For a table that is in no slot.
  void add(trace::Aggregate aggregate);
  void reset();
  // In the order of their probes and actions.
  std::vector<trace::Aggregate> take();

 private:
  struct Table {
    trace::Aggregate aggregate;
    std::unordered_map<std::string, size_t> row_of_key;
  };

  static void add_row(Table& table, trace::AggregateRow row);

  layout::TableSpace places_;
  std::map<uint32_t, Table> tables_;
};

}  // namespace weft::recording
