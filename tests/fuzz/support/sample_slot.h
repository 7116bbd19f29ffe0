// Fills a thread's slot as probes would have, so that a few changed bytes reach far into its readers.
#pragma once

#include "lang/interpreter.h"
#include "layout/slot_readers.h"

namespace weft::fuzz {

// The events go into each of three blocks, of which the last is open.
void fill_ring(std::span<uint8_t> slot, const layout::SlotGeometry& geometry, std::span<const Bytes> events);
void fill_tables(std::span<uint8_t> slot, const layout::SlotGeometry& geometry,
                 const layout::TableSpace& tables, std::span<const ir::AggregateUpdate> updates);
// Each has an id of 1.
void fill_call_frames(std::span<uint8_t> slot, const layout::SlotGeometry& geometry);
// Of functions 1 and 2.
void fill_call_area(std::span<uint8_t> area);
void fill_lock_tables(std::span<uint8_t> area, uint64_t lock, uint64_t site);

}  // namespace weft::fuzz
