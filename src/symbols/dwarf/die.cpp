#include "symbols/dwarf/die.h"

#include <utility>

namespace weft::symbols {
namespace {

Die target_of(std::optional<Dwarf_Attribute> attribute) {
  Dwarf_Die target;
  return attribute && dwarf_formref_die(&*attribute, &target) != nullptr ? Die(target) : Die();
}

}  // namespace

int Die::tag() const { return *this ? dwarf_tag(&raw_) : 0; }

bool Die::is_aggregate() const {
  const int own = tag();
  return own == DW_TAG_structure_type || own == DW_TAG_class_type || own == DW_TAG_union_type;
}

bool Die::is_alias() const {
  const int own = tag();
  return own == DW_TAG_typedef || own == DW_TAG_const_type || own == DW_TAG_volatile_type ||
         own == DW_TAG_restrict_type || own == DW_TAG_atomic_type || own == DW_TAG_immutable_type;
}

// Entries are stored in preorder, so each step down takes the last child that starts before this one.
std::vector<Die> Die::ancestors() const {
  std::vector<Die> outer;
  Die current;
  if (!*this || dwarf_diecu(&raw_, current.raw(), nullptr, nullptr) == nullptr) return {};
  while (current && current != *this && outer.size() < kDeepestNesting) {
    outer.insert(outer.begin(), std::exchange(current, Die()));
    for (const Die& child : outer.front().children()) {
      if (child.id() > id()) break;
      current = child;
    }
  }
  return current == *this ? outer : std::vector<Die>();
}

Die::Children Die::children() const {
  Dwarf_Die first;
  return Children(*this && dwarf_child(&raw_, &first) == 0 ? Die(first) : Die());
}

void Die::Children::operator++() {
  if (dwarf_siblingof(current_.raw(), current_.raw()) != 0) current_ = Die();
}

bool Die::has_own(unsigned name) const { return *this && dwarf_hasattr(&raw_, name) != 0; }

std::optional<Dwarf_Attribute> Die::own_attribute(unsigned name) const {
  Dwarf_Attribute found;
  if (!*this || dwarf_attr(&raw_, name, &found) == nullptr) return std::nullopt;
  return found;
}

Die Die::reference(unsigned name) const { return target_of(own_attribute(name)); }

std::vector<FileRange> Die::ranges() const {
  std::vector<FileRange> ranges;
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; *this && (next = dwarf_ranges(&raw_, next, &base, &begin, &end)) > 0;) {
    if (begin <= end) ranges.push_back({FileAddress(begin), FileAddress(end)});
  }
  return ranges;
}

std::optional<Dwarf_Attribute> Die::attribute(unsigned name) const {
  Dwarf_Attribute found;
  if (!*this || dwarf_attr_integrate(&raw_, name, &found) == nullptr) return std::nullopt;
  return found;
}

std::optional<uint64_t> Die::number(unsigned name) const {
  auto found = attribute(name);
  Dwarf_Word value = 0;
  if (!found || dwarf_formudata(&*found, &value) != 0) return std::nullopt;
  return value;
}

bool Die::flag(unsigned name) const {
  auto found = attribute(name);
  bool value = false;
  return found && dwarf_formflag(&*found, &value) == 0 && value;
}

std::string_view Die::text(unsigned name) const {
  auto found = attribute(name);
  const char* value = found ? dwarf_formstring(&*found) : nullptr;
  return value != nullptr ? value : "";
}

std::string_view Die::linkage_name() const {
  const std::string_view standard = text(DW_AT_linkage_name);
  return standard.empty() ? text(DW_AT_MIPS_linkage_name) : standard;
}

Die Die::type() const {
  const Die named = target_of(attribute(DW_AT_type));
  const Die in_type_unit = named.reference(DW_AT_signature);
  return in_type_unit ? in_type_unit : named;
}

Die Die::origin() const {
  Die current = *this;
  for (unsigned step = 0; step < kDeepestNesting; step++) {
    const Die next = current.reference(DW_AT_abstract_origin);
    if (!next) break;
    current = next;
  }
  return current;
}

Die Die::declaration() const {
  const Die definition = origin();
  const Die declared = definition.reference(DW_AT_specification);
  return declared ? declared.origin() : definition;
}

Die Die::peeled() const {
  Die current = *this;
  for (unsigned step = 0; step < kDeepestNesting; step++) {
    if (!current.is_alias()) return current;
    current = current.type();
  }
  return {};
}

}  // namespace weft::symbols
