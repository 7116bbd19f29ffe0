// Reads what probes have left in the maps and spans of processes.
#pragma once

#include <map>

#include "lang/map_contents.h"
#include "layout/shared_header.h"
#include "layout/slot.h"

namespace weft::recording {

// By their ids.
using MapsById = std::map<uint32_t, ir::MapContents>;

// Each reads the maps and spans that `maps` has the shapes of.
void read_process_maps(int32_t pid, const layout::SharedHeader& header, const layout::Pool& pool,
                       uint64_t ticks, MapsById& maps);
void read_thread_spans(int32_t pid, int32_t tid, const layout::SharedHeader& header, const layout::Slot& slot,
                       uint64_t ticks, MapsById& maps);

// `from` keeps its shapes.
void move_entries(MapsById& from, MapsById& to, bool spans_are_abandoned = false);

}  // namespace weft::recording
