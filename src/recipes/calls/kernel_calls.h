// The calls of kernel functions, counted in BPF maps.
#pragma once

#include "kernel/source.h"
#include "recipes/calls/request.h"

namespace weft::recipes::calls {

kernel::SourceMaker kernel_source(Request request, bool kprobes_only);

}  // namespace weft::recipes::calls
