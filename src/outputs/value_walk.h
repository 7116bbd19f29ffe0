// The way through a value, which is the same for text and JSON.
#pragma once

#include "outputs/values.h"

namespace weft::outputs {

// `Spelling` derives from this, and has a `write_` function for each kind of part.
template <typename Spelling>
class ValueWalk {
 public:
  void write_field() {
    const analysis::SlotValue& slot = value_.slot();
    if (slot.is_missing() || value_.field().slot.encoding == trace::Encoding::string)
      return spelling().write_string(slot);
    if (value_.field().slot.encoding == trace::Encoding::stack) return spelling().write_stack(slot);
    if (value_.field().slot.encoding != trace::Encoding::elements) return spelling().write(value_.whole(), 0);
    const trace::Type array = value_.sized_array();
    spelling().write({&array}, 0);
  }

 private:
  friend Spelling;

  ValueWalk(const analysis::FieldValue& value, CodeNames names) : value_(value), names_(names) {}

  Spelling& spelling() { return static_cast<Spelling&>(*this); }

  void write_present(analysis::Part part, unsigned depth) {
    using trace::TypeKind;
    switch (part.type->kind) {
      case TypeKind::boolean:
        return spelling().write_boolean(part);
      case TypeKind::character:
        return spelling().write_character(part);
      case TypeKind::integer:
        return spelling().write_integer(part);
      case TypeKind::floating:
        return spelling().write_floating(part);
      case TypeKind::enumeration:
        return spelling().write_enumeration(part);
      case TypeKind::pointer:
      case TypeKind::reference:
        return spelling().write_pointer(part);
      case TypeKind::code_address:
        return spelling().write_code_address(part);
      case TypeKind::array:
        if (part.is_char_array()) return spelling().write_string(value_.char_array(part));
        return spelling().write_array(part, depth);
      case TypeKind::structure:
      case TypeKind::union_type:
        return spelling().write_structure(part, depth);
      case TypeKind::variant:
        return write_enum_with_data(part, depth);
      default:
        return spelling().write_unsupported();
    }
  }

  void write_enum_with_data(analysis::Part part, unsigned depth) {
    if (const trace::Member* variant = value_.variant(part))
      return spelling().write_variant(variant->name, part.member(*variant), depth);
    const trace::Member* tag = trace::tag_of(*part.type);
    if (tag == nullptr || value_.presence(part.member(*tag)) == analysis::Presence::present)
      return spelling().write_unsupported();
    // This says why the tag is not there.
    spelling().write(part.member(*tag), depth + 1);
  }

  // Rust calls the fields of a tuple __0, __1 and so on.
  static bool is_tuple(const trace::Type& type) {
    return !type.members.empty() && type.members[0].name == "__0";
  }

  const analysis::FieldValue& value_;
  CodeNames names_;
  analysis::WalkBudget budget_;
};

}  // namespace weft::outputs
