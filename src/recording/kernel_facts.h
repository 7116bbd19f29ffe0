// Finds out who wants kernel facts: probes that use $offcpu and its like, or a program with <weft/kernel.h>.
#pragma once

#include "recording/options.h"
#include "stacks/images.h"

namespace weft::recording {

bool probes_read_kernel_facts(const Options& options);
// Looks in a command's executable, or in all that a running process has loaded.
bool program_reads_kernel_facts(const Options& options);

// The place that <weft/kernel.h> has reserved in the image, if it is there.
std::optional<RuntimeAddress> window_in(const symbols::Image& image);

}  // namespace weft::recording
