#include "outputs/json_writer.h"

#include <cmath>

#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::outputs {

// The library would pass on bytes that are not UTF-8, and characters that control a terminal.
void JsonWriter::escaped(std::string_view text) {
  spelled_.clear();
  append_json_string(spelled_, text);
  raw(spelled_);
}

void JsonWriter::hex(analysis::Uint128 number) {
  spelled_ = '"';
  append_hex(spelled_, number);
  raw(spelled_ += '"');
}

void JsonWriter::integer(analysis::Uint128 bits, bool is_signed) {
  if (bits <= UINT64_MAX) return value(static_cast<uint64_t>(bits));
  spelled_.clear();
  append_integer(spelled_, bits, is_signed);
  raw(spelled_);
}

void JsonWriter::floating(const analysis::Floating& number) {
  std::string digits;
  append_floating(digits, number);
  std::visit([](auto it) { return std::isfinite(it); }, number) ? raw(digits) : value(digits);
}

void JsonWriter::close_line(std::string& out) {
  if (ending) ending(*this);
  close_object();
  move_to(out);
  out += '\n';
}

std::string JsonWriter::take() {
  std::string json;
  move_to(json);
  return json;
}

void JsonWriter::move_to(std::string& out) {
  out.append(buffer_.GetString(), buffer_.GetSize());
  buffer_.Clear();
  writer_.Reset(buffer_);
}

}  // namespace weft::outputs
