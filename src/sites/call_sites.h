// One call in the source is one hit, also where the compiler has inlined it, looped it or shared its code.
#pragma once

#include <vector>

#include "sites/code_cache.h"

namespace weft::sites {

// Gives each real entry its doubt, if there is one.
void judge_real_entries(CodeCache& cache, std::vector<symbols::CodeSite>& sites);

// Puts the places where an inlined copy starts in the place of the one that its debug information gives.
void find_starts_of_inlined_copies(CodeCache& cache, std::vector<symbols::CodeSite>& sites);

// A call that runs code which the compiler or the linker has made one with another function's.
std::optional<Error> doubt_of_shared_code(const symbols::Module& module, FileAddress entry,
                                          std::string_view function);

}  // namespace weft::sites
