// Decodes a protobuf message into any struct that has a `describe`, as in field_numbers.h.
#pragma once

#include <protozero/pbf_reader.hpp>

#include "trace/field_numbers.h"
#include "trace/messages.h"

namespace weft::trace {

// Two bytes of a file can ask for a list element of a hundred, so memory is counted.
constexpr size_t kMaxItemMemory = size_t{512} << 20;

// Reads one field of a message into whichever member has its number.
class FieldReader {
 public:
  struct Progress {
    const std::vector<ItemDecoder::DefinedType>& types;
    size_t limit = 0;
    size_t memory = 0;
    bool only_measures = false;  // lists stay empty
    uint32_t deepest_type = 0;
    bool failed = false;
  };

  FieldReader(Progress& progress, protozero::pbf_reader& reader) : progress_(progress), reader_(reader) {}

  // Returns whether the field was known.
  template <typename T>
  bool read_into(T& object) {
    describe(*this, object);
    if (!taken_) reader_.skip();
    return taken_;
  }

  template <typename T>
  void operator()(uint32_t number, T& value) {
    if (take(number)) get(value);
  }

  template <typename T>
  void operator()(uint32_t number, std::vector<T>& values) {
    if (!take(number) || !reserve(sizeof(T))) return;
    if (!progress_.only_measures) return get(values.emplace_back());
    T dropped{};
    get(dropped);
  }

  template <typename T>
  void operator()(uint32_t number, std::optional<T>& value) {
    if (take(number)) get(value.emplace());
  }

  void operator()(uint32_t number, Bytes& bytes) {
    if (!take(number)) return;
    const ByteView content = as_bytes(get_bytes());
    bytes.assign(content.begin(), content.end());
  }

  void operator()(uint32_t number, TypeRef& type) {
    if (!take(number)) return;
    const auto index = get_integer<uint32_t>();
    if (!require(index < progress_.types.size())) return;
    type = progress_.types[index].type;
    progress_.deepest_type = std::max(progress_.deepest_type, progress_.types[index].depth);
  }

  template <typename T>
  void one_of(uint32_t number, auto& variant) {
    if (take(number)) get(variant.template emplace<T>());
  }

  template <typename T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      value = get_bytes();
      reserve(value.size());
    } else if constexpr (std::is_same_v<T, ByteView>) {
      value = as_bytes(get_bytes());
    } else if constexpr (std::is_same_v<T, double>) {
      if (require(reader_.has_wire_type(protozero::pbf_wire_type::fixed64))) value = reader_.get_double();
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(get_integer<std::underlying_type_t<T>>());
    } else if constexpr (std::is_integral_v<T>) {
      value = get_integer<T>();
    } else if constexpr (kIsAddress<T>) {
      value.value = get_integer<uint64_t>();
    } else if constexpr (std::is_same_v<T, OldTotals>) {
      get(value.message);
    } else if constexpr (Shared<T>) {
      auto object = std::make_shared<std::remove_const_t<typename T::element_type>>();
      if (reserve(sizeof *object)) get(*object);
      value = std::move(object);
    } else {
      read_message(progress_, get_bytes(), value);
    }
  }

  template <typename T>
  static void read_message(Progress& progress, std::string_view bytes, T& object) {
    protozero::pbf_reader message(bytes.data(), bytes.size());
    while (!progress.failed && message.next()) FieldReader(progress, message).read_into(object);
  }

  bool reserve(size_t size) { return require((progress_.memory += size) <= progress_.limit); }

 private:
  bool take(uint32_t number) { return !taken_ && (taken_ = reader_.tag() == number); }

  bool require(bool condition) {
    progress_.failed |= !condition;
    return condition;
  }

  template <typename T>
  T get_integer() {
    if (!require(reader_.has_wire_type(protozero::pbf_wire_type::varint))) return {};
    const uint64_t number = reader_.get_uint64();
    require(static_cast<uint64_t>(static_cast<T>(number)) == number);
    return static_cast<T>(number);
  }

  std::string_view get_bytes() {
    if (!require(reader_.has_wire_type(protozero::pbf_wire_type::length_delimited))) return {};
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  Progress& progress_;
  protozero::pbf_reader& reader_;
  bool taken_ = false;
};

// For a message whose fields are numbered from 1.
void describe_in_order(auto& field, auto&... members) {
  uint32_t number = 0;
  (field(++number, members), ...);
}

// Empty if it is malformed.
template <typename T>
std::optional<T> read_old_totals(const OldTotals& old) try {
  const std::vector<ItemDecoder::DefinedType> no_types;
  FieldReader::Progress progress{.types = no_types, .limit = kMaxItemMemory};
  T totals;
  FieldReader::read_message(progress, old.message, totals);
  return progress.failed ? std::nullopt : std::optional(std::move(totals));
} catch (const protozero::exception&) {
  return std::nullopt;
}

}  // namespace weft::trace
