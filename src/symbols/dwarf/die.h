// One entry of the debug information. Every question has an answer, also on a null entry.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace weft::symbols {

// Bounds every chain and nesting of entries, which damaged input can make endless.
constexpr unsigned kDeepestNesting = 256;

class Die {
 public:
  class Children;

  Die() = default;
  explicit Die(Dwarf_Die raw) : raw_(raw) {}

  explicit operator bool() const { return raw_.addr != nullptr; }
  bool operator==(const Die& other) const { return id() == other.id(); }
  [[nodiscard]] const void* id() const { return raw_.addr; }
  [[nodiscard]] Dwarf_CU* unit() const { return raw_.cu; }
  [[nodiscard]] Dwarf_Die* raw() const { return &raw_; }
  [[nodiscard]] int tag() const;
  [[nodiscard]] bool is_aggregate() const;  // a struct, class or union
  [[nodiscard]] bool is_alias() const;      // a typedef or a qualifier
  [[nodiscard]] Children children() const;
  // Its parent first. This walks through the unit.
  [[nodiscard]] std::vector<Die> ancestors() const;

  [[nodiscard]] bool has_own(unsigned name) const;
  [[nodiscard]] std::optional<Dwarf_Attribute> own_attribute(unsigned name) const;
  [[nodiscard]] bool is_declaration() const { return has_own(DW_AT_declaration); }
  [[nodiscard]] Die reference(unsigned name) const;
  // In the order listed, with empty ones.
  [[nodiscard]] std::vector<FileRange> ranges() const;

  // These also look in the entry's abstract origin and in its declaration.
  [[nodiscard]] std::optional<Dwarf_Attribute> attribute(unsigned name) const;
  [[nodiscard]] std::optional<uint64_t> number(unsigned name) const;
  [[nodiscard]] bool flag(unsigned name) const;
  [[nodiscard]] std::string_view text(unsigned name) const;
  [[nodiscard]] std::string_view name() const { return text(DW_AT_name); }
  [[nodiscard]] std::string_view linkage_name() const;
  [[nodiscard]] Die type() const;

  // What this is a copy of; itself if it is not a copy.
  [[nodiscard]] Die origin() const;
  // The entry that stands in the namespace or class.
  [[nodiscard]] Die declaration() const;
  // Of a type: without typedefs and qualifiers.
  [[nodiscard]] Die peeled() const;

 private:
  // libdw caches the abbreviation in it.
  mutable Dwarf_Die raw_{};
};

class Die::Children {
 public:
  explicit Children(Die first) : current_(first) {}

  [[nodiscard]] Children begin() const { return *this; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !current_; }
  const Die& operator*() const { return current_; }
  void operator++();

 private:
  Die current_;
};

}  // namespace weft::symbols
