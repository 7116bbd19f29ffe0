// Writes JSON that is safe for a terminal.
#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <concepts>
#include <functional>
#include <optional>
#include <ranges>
#include <string>

#include "analysis/field_value.h"

namespace weft::outputs {

class JsonWriter {
 public:
  JsonWriter& key(std::string_view name) {
    value(name);
    return *this;
  }
  void open_object() { writer_.StartObject(); }
  void close_object() { writer_.EndObject(); }
  void open_list() { writer_.StartArray(); }
  void close_list() { writer_.EndArray(); }

  void null() { writer_.Null(); }
  // `json` is a whole value.
  void raw(std::string_view json) { writer_.RawValue(json.data(), json.size(), rapidjson::kStringType); }
  void hex(analysis::Uint128 number);
  void integer(analysis::Uint128 bits, bool is_signed);
  // NaN and the infinities are strings.
  void floating(const analysis::Floating& number);
  void value(std::string_view text);
  void value(std::same_as<bool> auto flag) { writer_.Bool(flag); }
  void value(std::same_as<double> auto number) { floating(number); }
  void value(std::same_as<analysis::Int128> auto number) {
    integer(static_cast<analysis::Uint128>(number), true);
  }
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  void value(T number) {
    std::is_signed_v<T> ? writer_.Int64(static_cast<int64_t>(number))
                        : writer_.Uint64(static_cast<uint64_t>(number));
  }
  template <typename T>
  void value(const std::optional<T>& known) {
    known ? value(*known) : null();
  }
  template <typename T>
  void value(const std::vector<T>& values) {
    list(values, [&](const T& it) { value(it); });
  }
  void text_or_null(std::string_view text) { text.empty() ? null() : value(text); }

  JsonWriter& member(std::string_view name, const auto& content) {
    key(name).value(content);
    return *this;
  }
  void list(const std::ranges::range auto& things, auto write) {
    open_list();
    for (const auto& thing : things) write(thing);
    close_list();
  }
  void objects(const std::ranges::range auto& things, auto write_members) {
    list(things, [&](const auto& thing) {
      open_object();
      write_members(thing);
      close_object();
    });
  }
  void tuple(const auto&... values) {
    open_list();
    (value(values), ...);
    close_list();
  }

  // One of JSON Lines.
  JsonWriter& open_line(std::string_view type) {
    open_object();
    return member("type", type);
  }
  void close_line(std::string& out);
  // Adds members to each line from now on.
  std::function<void(JsonWriter&)> ending;

  // The value that has been written. The next one can then begin.
  std::string take();

 private:
  void move_to(std::string& out);

  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer> writer_{buffer_};
  std::string spelled_;
};

}  // namespace weft::outputs
