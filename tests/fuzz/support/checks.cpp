#include "support/checks.h"

#include <jansson.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "error/catalogue.h"

namespace weft::fuzz {
namespace {

bool is_json_object(std::string_view line) {
  json_error_t failure;
  json_t* value = json_loadb(line.data(), line.size(), JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &failure);
  const bool is_object = value != nullptr && json_typeof(value) == JSON_OBJECT;
  json_decref(value);
  if (value != nullptr) return is_object;
  // These are limits of jansson's, and not of JSON's.
  const auto code = json_error_code(&failure);
  return code == json_error_null_byte_in_key || code == json_error_numeric_overflow;
}

}  // namespace

void require(bool holds, std::string_view what) {
  if (holds) return;
  std::fprintf(stderr, "fuzz: failed: %.*s\n", static_cast<int>(what.size()), what.data());
  std::abort();
}

void check_output(std::string_view output, outputs::Format format) {
  while (!output.empty()) {
    const std::string_view line = output.substr(0, output.find('\n'));
    if (format == outputs::Format::json) require(is_json_object(line), line);
    for (const char control : {'\0', '\a', '\b', '\r', '\033'})
      require(line.find(control) == std::string_view::npos, line);
    output.remove_prefix(std::min(output.size(), line.size() + 1));
  }
}

void check_error(const Error& failure) {
  require(find_in_catalogue(failure.name) != nullptr, failure.name);
  for (const outputs::Format format : {outputs::Format::text, outputs::Format::json})
    check_output(outputs::format_error(failure, format), format);
}

}  // namespace weft::fuzz
