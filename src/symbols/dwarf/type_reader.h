#pragma once

#include <memory>
#include <unordered_map>

#include "symbols/dwarf/debug_information.h"
#include "trace/type.h"

namespace weft::symbols {

// Converts DWARF's types, each once. They may outlive the module; their pointers then point to void.
class TypeReader : public std::enable_shared_from_this<TypeReader> {
 public:
  explicit TypeReader(DebugInformation& debug) : debug_(debug) {}

  // A null entry is void.
  trace::TypeRef read(const Die& type);

 private:
  trace::Type convert(const Die& die);
  trace::Type pointer(const Die& die, trace::TypeKind kind);
  trace::Type array(const Die& die);
  trace::Type enumeration(const Die& die);
  trace::Type aggregate(const Die& die);
  trace::Member member(const Die& die);

  DebugInformation& debug_;
  std::unordered_map<const void*, trace::TypeRef> known_;
  unsigned depth_ = 0;
};

}  // namespace weft::symbols
