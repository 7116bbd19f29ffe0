// `within(FUNCTION)`. The stack tells, but slowly. So once it has said that a thread is outside the function,
// the function's entry and ends keep a word of the thread's up to date.
#pragma once

#include "lang/compiler.h"
#include "lang/node.h"

namespace weft::lang {

// `site` is the first word of the stack. Without `local`, the function's calls are not followed.
NodeRef is_within(std::span<const RuntimeRange> code, uint64_t site, std::optional<uint32_t> local);

// For the function's entry, and for each way in which its calls end.
CompiledSite follow_calls(uint32_t probe, uint32_t local);

}  // namespace weft::lang
