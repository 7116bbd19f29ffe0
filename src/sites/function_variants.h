// The entries that a compiler adds to one function: thunks, old versions, and the variants of constructors
// and destructors.
#pragma once

#include <vector>

#include "sites/code_cache.h"

namespace weft::sites {

// Takes out the variants of a function that only pass a call on to another of the sites, and adds the thunks
// that do not.
void count_each_call_once(CodeCache& cache, std::vector<symbols::CodeSite>& sites);

}  // namespace weft::sites
