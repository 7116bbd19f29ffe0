// Items as protobuf messages: the content of a chunk.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "trace/items.h"

namespace weft::trace {

// Deeper types would overflow the stack of whatever walks or destroys them. No program's come near it.
constexpr uint32_t kMaxTypeDepth = 1000;

// The number shows a reader that a chunk is missing, repeated or out of place.
void begin_chunk(std::string& chunk, uint64_t number);
std::optional<uint64_t> number_of_chunk(ByteView chunk);

class ItemEncoder {
 public:
  // Appends the item to `chunk`, after the definitions of the types that no earlier item used.
  void encode(const Item& item, std::string& chunk);

 private:
  class Fields;
  uint32_t number_of(const TypeRef& type, std::string& chunk);

  std::unordered_map<TypeRef, uint32_t> type_by_identity_;
  std::unordered_map<std::string, uint32_t> type_by_content_;
};

class ItemDecoder {
 public:
  enum class Outcome : uint8_t { item, end, malformed };
  struct DefinedType {
    TypeRef type;
    uint32_t depth = 0;
  };

  // Takes the next item from the front of `chunk`, passing over those that later versions have added.
  Outcome decode(ByteView& chunk, Item& item);
  // If that is what made the last item malformed, as a field of `trace.corrupt`.
  [[nodiscard]] const std::optional<ErrorField>& exceeded_limit() const { return exceeded_limit_; }

 private:
  std::vector<DefinedType> types_;
  size_t type_memory_ = 0;
  std::optional<ErrorField> exceeded_limit_;
};

}  // namespace weft::trace
