// What `weft calls` prints.
#pragma once

#include <span>
#include <string>

#include "analysis/timeline.h"
#include "outputs/printers.h"

namespace weft::outputs {

// As text: the functions with the most self time, and then the callers and callees of the first of them.
void append_called_functions(std::string& out, std::span<const trace::CallGraph> graphs, Format format);
// The overhead, and what is not exact.
void append_call_summary(std::string& out, const trace::CallGraph& graph, Format format);

void append_json_functions(std::string& out, const trace::CallGraph& graph);
void append_json_call_summary(std::string& out, const trace::CallGraph& graph);
// `schema` is of SchemaKind::call.
void append_json_finished_call(std::string& out, const trace::Schema& schema, const analysis::Event& event);

}  // namespace weft::outputs
