#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "symbols/dwarf/debug_information.h"
#include "trace/type.h"

namespace weft::symbols {

// Converts DWARF's types, each once. They may outlive the module; their pointers then point to void.
// What weft does not understand in full is of the kind `unsupported`.
class TypeReader : public std::enable_shared_from_this<TypeReader> {
 public:
  explicit TypeReader(DebugInformation& debug) : debug_(debug) {}

  // A null entry is void.
  trace::TypeRef read(const Die& type);
  // Of an array or a string.
  trace::TypeRef element_of(const Die& type);

 private:
  // These give nothing for what they do not understand.
  std::optional<trace::Type> convert(const Die& die);
  std::optional<trace::Type> pointer(const Die& die, trace::TypeKind kind);
  std::optional<trace::Type> array(const Die& die);
  std::optional<trace::Type> subrange(const Die& die);
  std::optional<trace::Type> enumeration(const Die& die);
  std::optional<trace::Type> aggregate(const Die& die);
  std::optional<trace::Type> rust_enum(const Die& die, const Die& variant_part);
  std::function<trace::TypeRef(size_t)> template_arguments_of(const Die& die);
  trace::Member member(const Die& die);

  DebugInformation& debug_;
  std::unordered_map<const void*, trace::TypeRef> known_;
  unsigned depth_ = 0;
};

}  // namespace weft::symbols
