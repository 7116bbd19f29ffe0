#include "symbols/dwarf/name_index.h"

namespace weft::symbols {

std::string_view NameIndex::scope_of(const Die& declaration) const {
  const auto found = scopes_.find(declaration.id());
  return found == scopes_.end() ? std::string_view() : *found->second;
}

void NameIndex::add(const Die& die, const Die& enumeration) {
  const std::string_view name = die.name();
  if (!name.empty()) entries_.emplace(name, NamedDie{die, enumeration});
}

void NameIndex::add_scope(const Die& die, unsigned depth) {
  if (dwarf_haschildren(die.raw()) <= 0 || depth > kDeepestNesting) return;
  std::string scope(scope_of(die.declaration()));
  const std::string_view name = die.name().empty() ? die.reference(DW_AT_signature).name() : die.name();
  if (!name.empty()) {
    scope.append(name).append("::");
  } else if (die.tag() == DW_TAG_namespace) {
    scope += "(anonymous namespace)::";
  }
  add_children(die, scope.empty() ? nullptr : &scope_names_.emplace_back(std::move(scope)), depth + 1);
}

void NameIndex::add_children(const Die& parent, const std::string* scope, unsigned depth) {
  for (const Die& child : parent.children()) {
    const int tag = child.tag();
    if (tag == DW_TAG_member && !child.is_declaration()) continue;
    if (scope != nullptr) scopes_.emplace(child.id(), scope);
    switch (tag) {
      case DW_TAG_imported_unit:
        if (const Die unit = child.reference(DW_AT_import)) imports_.push_back(unit);
        break;
      case DW_TAG_structure_type:
      case DW_TAG_class_type:
      case DW_TAG_union_type:
        add(child);
        [[fallthrough]];
      case DW_TAG_namespace:
        add_scope(child, depth);
        break;
      case DW_TAG_enumeration_type:
        for (const Die& enumerator : child.children()) {
          if (enumerator.tag() == DW_TAG_enumerator) add(enumerator, child);
        }
        [[fallthrough]];
      case DW_TAG_base_type:
      case DW_TAG_typedef:
      case DW_TAG_variable:
      case DW_TAG_member:
        add(child);
        break;
      case DW_TAG_subprogram:
        if (child.has_own(DW_AT_low_pc) || child.has_own(DW_AT_ranges)) add(child);
        break;
      default:
        break;
    }
  }
}

}  // namespace weft::symbols
