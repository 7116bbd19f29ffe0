// Writes nested values once for both text and JSON.
#pragma once

#include <string>

#include "outputs/escape.h"
#include "outputs/json_writer.h"
#include "outputs/spelling.h"

namespace weft::outputs {

class ValueWriter {
 public:
  explicit ValueWriter(std::string& out) : out_(&out) {}
  explicit ValueWriter(JsonWriter& json) : json_(&json) {}

  [[nodiscard]] bool is_json() const { return json_ != nullptr; }

  void number(analysis::Int128 value) { is_json() ? json_->value(value) : append_integer(*out_, value); }
  // Text leaves it as it is.
  void word(std::string_view text) { is_json() ? json_->value(text) : void(*out_ += text); }
  void hex(uint64_t value) {
    is_json() ? json_->hex(value) : value == 0 ? word("0") : append_hex(*out_, value);
  }
  void pointer(uint64_t value) { value == 0 && !is_json() ? word("NULL") : hex(value); }
  // JSON has null for it.
  void unread_pointer(uint64_t value) { is_json() ? json_->null() : pointer(value); }
  void string(std::string_view text) { is_json() ? json_->value(text) : append_quoted(*out_, text); }
  // JSON lists what was cut apart from the values.
  void mark_cut(bool is_cut) {
    if (is_cut && !is_json()) word("...");
  }

  // In JSON, all brackets but square ones are those of an object.
  void open(char bracket) {
    is_first_ = true;
    !is_json() ? void(*out_ += bracket) : bracket == '[' ? json_->open_list() : json_->open_object();
  }
  void close(char bracket) {
    is_first_ = false;
    !is_json() ? void(*out_ += bracket) : bracket == ']' ? json_->close_list() : json_->close_object();
  }
  ValueWriter& element() {
    if (!std::exchange(is_first_, false) && !is_json()) word(", ");
    return *this;
  }
  ValueWriter& member(std::string_view name) {
    element().word(name);
    if (!is_json()) word("=");
    return *this;
  }

 private:
  std::string* out_ = nullptr;
  JsonWriter* json_ = nullptr;
  bool is_first_ = true;
};

}  // namespace weft::outputs
