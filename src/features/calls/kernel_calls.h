// The calls of kernel functions, counted in BPF maps.
#pragma once

#include "features/calls/request.h"
#include "kernel/source.h"

namespace weft::calls {

kernel::SourceMaker kernel_source(Request request, bool kprobes_only);

}  // namespace weft::calls
