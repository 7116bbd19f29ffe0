// The kernel probes of a recording, as one source.
#pragma once

#include "kernel/source.h"

namespace weft::kernel {

// `probes` are all of the recording's; those of user code are left alone.
SourceMaker probe_source(std::vector<lang::Probe> probes, bool kprobes_only);

}  // namespace weft::kernel
