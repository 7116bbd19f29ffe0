// Weft's errors as the binary records of <weft/errors.h>, and back.
#pragma once

#include <functional>
#include <span>

#include "error/result.h"

struct weft_errors;
struct weft_record;

namespace weft {

constexpr size_t kErrorLogLimit = 4 << 20;

// One buffer. An excerpt is reduced to its marked text.
std::vector<uint8_t> encode_records(std::span<const Error> causes);
// Fields that weft has no type for become text, in hexadecimal.
Error decode_record(const weft_record& record, std::string name);
// What `produce` adds to a fresh buffer, as far as weft's catalogues know it.
std::vector<Error> collect_records(const std::function<void(weft_errors*)>& produce);

// The causes of one failure.
Result<void> append_to_log(const std::string& path, std::span<const Error> causes,
                           size_t limit = kErrorLogLimit);

}  // namespace weft
