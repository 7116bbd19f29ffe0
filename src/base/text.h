#pragma once

#include <string_view>
#include <vector>

namespace weft {

// At each of the separators. Empty parts are left out.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = " \t");

}  // namespace weft
