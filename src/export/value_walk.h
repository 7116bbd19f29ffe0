// The way through a value, which is the same for text and JSON.
#pragma once

#include "export/values.h"

namespace weft::exporting {

// `Spelling` derives from this, and has a `write_` function for each kind of part.
template <typename Spelling>
class ValueWalk {
 public:
  void write_field() {
    const analysis::SlotValue& slot = value_.slot();
    if (slot.is_missing() || value_.field().slot.encoding == trace::Encoding::string)
      return spelling().write_string(slot);
    if (value_.field().slot.encoding == trace::Encoding::stack) return spelling().write_stack(slot);
    spelling().write(value_.whole(), 0);
  }

 private:
  friend Spelling;

  ValueWalk(std::string& out, const analysis::FieldValue& value, CodeNames names)
      : out_(out), value_(value), names_(names) {}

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
      default:
        return spelling().write_unsupported();
    }
  }

  std::string& out_;
  const analysis::FieldValue& value_;
  CodeNames names_;
  analysis::WalkBudget budget_;
};

}  // namespace weft::exporting
