// Finds the sites that a location names in the running kernel.
#pragma once

#include "lang/probe.h"
#include "symbols/kernel/kernel_scope.h"

namespace weft::kernel {

// These give nothing if nothing matches. Aliases of one function are one site.
std::vector<symbols::KernelSite> match_functions(const symbols::Kernel& kernel,
                                                 const lang::Location& location);
// Only tracefs tells the groups. If it is not mounted, any group matches.
std::vector<symbols::KernelSite> match_tracepoints(const symbols::Kernel& kernel,
                                                   const lang::Location& location);

// At least one, or the reason why there is none.
Result<std::vector<symbols::KernelSite>> find_sites(const symbols::Kernel& kernel,
                                                    const lang::Location& location);

// A program there can run while another on its CPU holds the lock of a ring or a table.
bool is_inside_spin_lock(const symbols::KernelSite& site);

// Other than `name` itself.
std::vector<std::string> nearest_functions(const symbols::Kernel& kernel, std::string_view name);

}  // namespace weft::kernel
