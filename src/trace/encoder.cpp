#include <protozero/pbf_writer.hpp>

#include "trace/field_numbers.h"
#include "trace/messages.h"

namespace weft::trace {

// Writes the fields of one message. Zeros are written too, so a file does not depend on any default.
class ItemEncoder::Fields {
 public:
  Fields(ItemEncoder& encoder, std::string& chunk, std::string& message)
      : encoder_(encoder), chunk_(chunk), writer_(message) {}

  template <typename T>
  void operator()(uint32_t number, const T& value) {
    put(number, value);
  }

  template <typename T>
  void operator()(uint32_t number, const std::vector<T>& values) {
    for (const T& value : values) put(number, value);
  }

  template <typename T>
  void operator()(uint32_t number, const std::optional<T>& value) {
    if (value) put(number, *value);
  }

  void operator()(uint32_t number, const Bytes& bytes) { put(number, ByteView(bytes)); }

  void operator()(uint32_t number, const TypeRef& type) {
    if (type) put(number, encoder_.number_of(type, chunk_));
  }

  template <typename T>
  void one_of(uint32_t number, const auto& variant) {
    if (const T* value = std::get_if<T>(&variant)) put(number, *value);
  }

 private:
  template <typename T>
  void put(uint32_t number, const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      writer_.add_string(number, value);
    } else if constexpr (std::is_same_v<T, ByteView>) {
      if (!value.empty()) writer_.add_bytes(number, as_text(value).data(), value.size());
    } else if constexpr (std::is_same_v<T, double>) {
      writer_.add_double(number, value);
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      writer_.add_uint64(number, static_cast<uint64_t>(value));
    } else if constexpr (kIsAddress<T>) {
      writer_.add_uint64(number, value.value);
    } else if constexpr (Shared<T>) {
      put(number, *value);
    } else if constexpr (!std::is_same_v<T, OldTotals>) {
      std::string message;
      Fields fields(encoder_, chunk_, message);
      describe(fields, value);
      writer_.add_message(number, message);
    }
  }

  ItemEncoder& encoder_;
  std::string& chunk_;
  protozero::pbf_writer writer_;
};

void begin_chunk(std::string& chunk, uint64_t number) {
  protozero::pbf_writer(chunk).add_uint64(kChunkNumberField, number);
}

void ItemEncoder::encode(const Item& item, std::string& chunk) {
  // The item reaches the chunk only once it is whole, and so after the types that it defines.
  Fields fields(*this, chunk, chunk);
  describe(fields, item);
}

uint32_t ItemEncoder::number_of(const TypeRef& type, std::string& chunk) {
  if (const auto known = type_by_identity_.find(type); known != type_by_identity_.end()) return known->second;
  std::string message;
  Fields fields(*this, chunk, message);
  describe(fields, *type);
  const auto [entry, is_new] =
      type_by_content_.try_emplace(message, static_cast<uint32_t>(type_by_content_.size()));
  if (is_new) protozero::pbf_writer(chunk).add_message(kTypeDefinitionField, message);
  return type_by_identity_[type] = entry->second;
}

}  // namespace weft::trace
