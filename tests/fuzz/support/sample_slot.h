// Fills a thread's slot as probes would have, so that a few changed bytes reach far into its readers. They
// use pages 1 to 4 of the pool: for a block, keys, call frames and the instrument.
#pragma once

#include "lang/interpreter.h"
#include "layout/slot_readers.h"

namespace weft::fuzz {

// The events go into each of three blocks, of which the last is open.
void fill_ring(const layout::Slot& slot, const layout::SlotGeometry& geometry, std::span<const Bytes> events);
void fill_tables(const layout::Slot& slot, const layout::TableSpace& tables,
                 std::span<const ir::AggregateUpdate> updates);
// Each has an id of 1.
void fill_call_frames(const layout::Slot& slot);
// Of functions 1 and 2. `area` is a place.
void fill_call_area(const layout::Slot& slot, uint32_t area);
void fill_lock_tables(const layout::Slot& slot, uint32_t area, uint64_t lock, uint64_t site);

}  // namespace weft::fuzz
