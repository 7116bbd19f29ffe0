// What one unit declares outside functions.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "symbols/dwarf/die.h"

namespace weft::symbols {

struct NamedDie {
  Die die;
  Die enumeration;  // for an enumerator
};

class NameIndex {
 public:
  explicit NameIndex(const Die& unit) { add_children(unit, nullptr, 0); }

  // Types, variables, enumerators and functions with code, by their unqualified names.
  [[nodiscard]] const std::unordered_multimap<std::string_view, NamedDie>& entries() const {
    return entries_;
  }
  // "ns::Book::" for an entry in that class.
  [[nodiscard]] std::string_view scope_of(const Die& declaration) const;
  // The units that dwz moved shared entries to.
  [[nodiscard]] const std::vector<Die>& imports() const { return imports_; }

 private:
  void add_children(const Die& parent, const std::string* scope, unsigned depth);
  void add_scope(const Die& die, unsigned depth);
  void add(const Die& die, const Die& enumeration = {});

  std::unordered_multimap<std::string_view, NamedDie> entries_;
  std::deque<std::string> scope_names_;
  std::unordered_map<const void*, const std::string*> scopes_;
  std::vector<Die> imports_;
};

}  // namespace weft::symbols
