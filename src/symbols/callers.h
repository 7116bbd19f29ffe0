// Who calls whom in the source, where the compiler has inlined and split functions.
#pragma once

#include <functional>

#include "symbols/dwarf/function.h"
#include "symbols/scope.h"

namespace weft::symbols {

// Those that are calls in the source, innermost first.
std::vector<BlockIndex> inlined_copies_around(const Function& function, BlockIndex block);

// See trace/code_word.h. Nothing if the block's number does not fit.
std::optional<uint64_t> word_in_block(RuntimeAddress address, BlockIndex block);

// `block_of_site` is asked only where there is debug information.
std::vector<KnownCaller> find_known_callers(const Image& image, const CodeSite& site,
                                            const std::function<BlockIndex()>& block_of_site);

}  // namespace weft::symbols
