// The code that goes by one function's name: the reverse of Module::functions_at.
#pragma once

#include "symbols/module.h"

namespace weft::symbols {

// What was inlined into the function.
enum class Inlinees : uint8_t { left_out, included };

// Sorted. It has the function's clones, parts and inlined copies. The name is matched as a probe's location
// is. Nothing if there is no such function.
std::optional<std::vector<RuntimeRange>> code_of_function(std::span<const Image> images,
                                                          std::string_view name,
                                                          Inlinees inlinees = Inlinees::left_out);

}  // namespace weft::symbols
