// Sampled stacks, added up by module, thread, function and source line, and as a call tree.
#pragma once

#include "outputs/view.h"
#include "trace/items.h"

namespace weft::profiling {

// Of the table of samples. They stand for unequal weights when the kernel adjusts the period to hold a
// frequency.
enum SampledColumn : uint8_t { kStack, kThreadName, kSamples, kWeight };

// The tables `hotspot`, `module`, `line`, `thread` and `stack`, each with the heaviest first.
void add_hotspot_tables(trace::TableList& tables, const std::shared_ptr<const trace::Table>& samples);
// `tables` has those.
void append_profile_text(std::string& out, const trace::TableList& tables,
                         const std::shared_ptr<const trace::Table>& samples, const outputs::View& view);
void append_call_tree(std::string& out, const std::shared_ptr<const trace::Table>& samples);

}  // namespace weft::profiling
