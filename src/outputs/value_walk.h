// The way through a value, which is the same for text and JSON.
#pragma once

#include "outputs/spelling.h"
#include "outputs/values.h"

namespace weft::outputs {

// `Spelling` derives from this, and has a `write_` function for each kind of part.
template <typename Spelling>
class ValueWalk {
 public:
  void write_field() {
    const analysis::SlotValue& slot = value_.slot();
    if (!slot.is_missing() && value_.field().type->style == trace::Style::type_name)
      return spelling().write_string({slot.status, as_bytes(demangled_type(as_text(slot.bytes)))});
    if (!slot.is_missing() && value_.field().type->style == trace::Style::bytes)
      return spelling().write_string({slot.status, as_bytes(hexadecimal_digits(slot.bytes))});
    if (slot.is_missing() || value_.field().slot.encoding == trace::Encoding::string)
      return spelling().write_string(slot);
    if (value_.field().slot.encoding == trace::Encoding::stack) return spelling().write_stack(slot);
    if (value_.field().slot.encoding == trace::Encoding::packed) return write_packed(*value_.field().type, 0);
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
        if (part.type->style == trace::Style::hex) return spelling().write_hex(value_.integer(part));
        if (part.type->style == trace::Style::ip_address)
          return spelling().write_word(ip_address_text(value_.integer(part), part.type->size));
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

  // Takes the next part of a packed value.
  void write_packed(const trace::Type& type, unsigned depth) {
    using trace::TypeKind;
    if (!budget_.enter(depth) || packed_.failed()) return spelling().write_omitted();
    switch (type.kind) {
      case TypeKind::guarded:
        if (const auto status = packed_.read<trace::ValueStatus>(); status != trace::ValueStatus::present)
          return spelling().write_missing(status);
        return write_packed(*type.element, depth + 1);
      case TypeKind::text: {
        const auto length = packed_.read<uint16_t>();
        const bool is_cut = packed_.read<uint8_t>() != 0;
        return spelling().write_string(
            {is_cut ? trace::ValueStatus::truncated : trace::ValueStatus::present, packed_.take(length)});
      }
      case TypeKind::list: {
        const auto size = packed_.read<uint64_t>();
        return spelling().write_list(*type.element, packed_.read<uint16_t>(), size, depth + 1);
      }
      case TypeKind::fields:
        return spelling().write_fields(type, depth + 1);
      case TypeKind::tuple:
        return spelling().write_tuple(type, depth + 1);
      case TypeKind::choice:
        return write_chosen(type, depth + 1);
      case TypeKind::omitted:
        return spelling().write_omitted();
      default:
        const size_t offset = packed_.offset();
        packed_.take(type.size);
        return spelling().write({&type, offset * 8}, depth);
    }
  }

  void write_chosen(const trace::Type& choice, unsigned depth) {
    const auto index = packed_.read<uint8_t>();
    if (index >= choice.members.size()) return spelling().write_omitted();
    const trace::Member& chosen = choice.members[index];
    const bool is_empty = chosen.type->kind == trace::TypeKind::void_type;
    if (!chosen.name.empty())
      return is_empty ? spelling().write_word(chosen.name) : spelling().write_named(chosen, depth);
    is_empty ? spelling().write_empty() : write_packed(*chosen.type, depth);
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
  ByteReader packed_{value_.slot().bytes};
};

}  // namespace weft::outputs
