// Writes nested values once for both text and JSON.
#pragma once

#include <string>

#include "outputs/escape.h"
#include "outputs/printers.h"
#include "outputs/spelling.h"

namespace weft::outputs {

class ValueWriter {
 public:
  ValueWriter(std::string& out, Format format) : out_(out), is_json_(format == Format::json) {}

  [[nodiscard]] bool is_json() const { return is_json_; }
  std::string& out() { return out_; }

  void number(analysis::Int128 value) { append_integer(out_, value); }
  // `append(out)` writes a word that needs no escapes. Only JSON quotes it.
  void word_from(auto append) {
    if (is_json_) out_ += '"';
    append(out_);
    if (is_json_) out_ += '"';
  }
  void word(std::string_view text) {
    word_from([&](std::string& out) { out += text; });
  }
  void hex(uint64_t value) {
    word_from([&](std::string& out) { value == 0 && !is_json_ ? void(out += '0') : append_hex(out, value); });
  }
  void pointer(uint64_t value) { value == 0 && !is_json_ ? word("NULL") : hex(value); }
  void string(std::string_view text) {
    is_json_ ? append_json_string(out_, text) : append_quoted(out_, text);
  }
  // JSON lists what was cut apart from the values.
  void mark_cut(bool is_cut) {
    if (is_cut && !is_json_) out_ += "...";
  }

  void open(char bracket) {
    out_ += bracket;
    is_first_ = true;
  }
  void close(char bracket) {
    out_ += bracket;
    is_first_ = false;
  }
  ValueWriter& element() {
    if (!std::exchange(is_first_, false)) out_ += is_json_ ? "," : ", ";
    return *this;
  }
  ValueWriter& member(std::string_view name) {
    element().word(name);
    out_ += is_json_ ? ':' : '=';
    return *this;
  }

 private:
  std::string& out_;
  bool is_json_;
  bool is_first_ = true;
};

}  // namespace weft::outputs
