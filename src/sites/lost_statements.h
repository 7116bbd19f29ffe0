// Finds where to count a statement on the paths from which the compiler has dropped its marker.
#pragma once

#include <set>

#include "sites/marker_graph.h"
#include "sites/runs.h"

namespace weft::sites {

// Each is from one of the view's stops to a next one.
using Passages = std::set<std::pair<MarkerGraph::Node, MarkerGraph::Node>>;

// Places such that each of the passages meets exactly one, as late as it can, and no other passage meets any.
// Nothing if there are none such.
std::optional<std::vector<Run>> places_on(const MarkerGraph::View& view, const Passages& passages);

}  // namespace weft::sites
