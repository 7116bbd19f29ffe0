// Durations and sizes as people type them in flags.
#pragma once

#include <cstdint>
#include <string_view>

#include "error/result.h"

namespace weft::cli {

// "2s", "1.5 ms", "10m"; a bare number is seconds. Returns nanoseconds.
Result<uint64_t> parse_duration(std::string_view flag, std::string_view text);
// "16K", "32M", "1GiB"; a bare number is bytes.
Result<uint64_t> parse_size(std::string_view flag, std::string_view text);

}  // namespace weft::cli
