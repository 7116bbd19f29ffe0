// Writes JSON that is safe for a terminal.
#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <charconv>
#include <concepts>
#include <functional>
#include <optional>
#include <ranges>
#include <string>

#include "analysis/field_value.h"

namespace weft::outputs {

class JsonWriter {
 public:
  [[gnu::always_inline]] JsonWriter& key(std::string_view name) {
    value(name);
    return *this;
  }
  void open_object() { writer_.StartObject(); }
  void close_object() { writer_.EndObject(); }
  void open_list() { writer_.StartArray(); }
  void close_list() { writer_.EndArray(); }

  void null() { writer_.Null(); }
  // `json` is a whole value.
  void raw(std::string_view json) { json.copy(writer_.room_for_value(json.size()), json.size()); }
  // Adds the members of `object`, which has some, after at least one other member.
  void members_of(std::string_view object) {
    buffer_.Put(',');
    object.copy(buffer_.Push(object.size() - 2), object.size() - 2, 1);
  }
  void hex(analysis::Uint128 number);
  void integer(analysis::Uint128 bits, bool is_signed);
  // NaN and the infinities are strings.
  void floating(const analysis::Floating& number);
  // Inline, so that the test of a literal costs nothing.
  [[gnu::always_inline]] void value(std::string_view text) {
    if (!needs_no_escape(text)) return escaped(text);
    char* const room = writer_.room_for_value(text.size() + 2);
    text.copy(room + 1, text.size());
    room[0] = room[text.size() + 1] = '"';
  }
  void value(std::same_as<bool> auto flag) { writer_.Bool(flag); }
  void value(std::same_as<double> auto number) { floating(number); }
  void value(std::same_as<analysis::Int128> auto number) {
    integer(static_cast<analysis::Uint128>(number), true);
  }
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  void value(T number) {
    constexpr size_t kMostDigits = 20;
    char* const room = writer_.room_for_value(kMostDigits);
    buffer_.Pop(
        static_cast<size_t>(room + kMostDigits - std::to_chars(room, room + kMostDigits, +number).ptr));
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

  [[gnu::always_inline]] JsonWriter& member(std::string_view name, const auto& content) {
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
  // The library copies strings byte by byte, and makes a call for each separator: half of all the time.
  struct Writer : rapidjson::Writer<rapidjson::StringBuffer> {
    using rapidjson::Writer<rapidjson::StringBuffer>::Writer;
    [[gnu::always_inline]] char* room_for_value(size_t size) {
      os_->Reserve(size + 1);
      if (!level_stack_.Empty()) {
        Level& level = *level_stack_.Top<Level>();
        if (const size_t before = level.valueCount++)
          os_->PutUnsafe(level.inArray || before % 2 == 0 ? ',' : ':');
      }
      return os_->PushUnsafe(size);
    }
  };

  [[gnu::always_inline]] static bool needs_no_escape(std::string_view text) {
    bool is_plain = true;
#pragma GCC unroll 16
    for (const char byte : text) is_plain &= byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
    return is_plain;
  }
  void escaped(std::string_view text);
  void move_to(std::string& out);

  rapidjson::StringBuffer buffer_;
  Writer writer_{buffer_};
  std::string spelled_;
};

}  // namespace weft::outputs
