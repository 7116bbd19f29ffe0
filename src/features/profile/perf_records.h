// The records that sampling asks of perf events.
#pragma once

#include "features/profile/capture.h"

namespace weft::profiling {

// Adds to `attributes` the layout that decode_record() reads.
void ask_for_records(perf_event_attr& attributes);

// `record` starts with its header. Nothing for a kind that says nothing about the target.
std::optional<Observation> decode_record(ByteView record, const perf_event_attr& attributes);

}  // namespace weft::profiling
