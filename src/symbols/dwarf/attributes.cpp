#include "symbols/dwarf/attributes.h"

#include <algorithm>

namespace weft::symbols {
namespace {

// Vendors' numbers that libdw's header lacks.
constexpr unsigned kGnuAnnotation = 0x2139;
constexpr unsigned kGoKind = 0x2900;  // from here on, they lead to the runtime's own description of a type
constexpr unsigned kGoClosureOffset = 0x2907;
constexpr unsigned kLlvmTagOffset = 0x3e03;  // of the address sanitizer
constexpr int kLlvmAnnotationTag = 0x6000;

bool has_no_bearing(Dwarf_Attribute& attribute) {
  Dwarf_Word value = 0;
  switch (attribute.code) {
    // Names, and places in the source or in the debug information.
    case DW_AT_name:
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
    case DW_AT_description:
    case DW_AT_decl_file:
    case DW_AT_decl_line:
    case DW_AT_decl_column:
    case DW_AT_sibling:
    case DW_AT_abstract_origin:
    case DW_AT_specification:
    case DW_AT_declaration:
    case DW_AT_signature:
    case DW_AT_GNU_odr_signature:
    // What the source may do with it.
    case DW_AT_accessibility:
    case DW_AT_visibility:
    case DW_AT_external:
    case DW_AT_artificial:
    case DW_AT_mutable:
    case DW_AT_inline:
    case DW_AT_const_expr:
    case DW_AT_enum_class:
    case DW_AT_export_symbols:
    case DW_AT_default_value:
    case DW_AT_is_optional:
    case DW_AT_variable_parameter:
    // How it is placed and passed, which its offsets and locations already include.
    case DW_AT_alignment:
    case DW_AT_calling_convention:
    case DW_AT_containing_type:
    case DW_AT_GNU_vector:
    case kGnuAnnotation:
    case kLlvmTagOffset:
      return true;
    case DW_AT_endianity:
      return dwarf_formudata(&attribute, &value) == 0 && (value == DW_END_default || value == DW_END_little);
    case DW_AT_address_class:
      return dwarf_formudata(&attribute, &value) == 0 && value == 0;
    default:
      return attribute.code >= kGoKind && attribute.code <= kGoClosureOffset;
  }
}

bool has_only_own(const Die& die, std::initializer_list<unsigned> understood) {
  const auto check = [](Dwarf_Attribute* attribute, void* list) -> int {
    const auto& allowed = *static_cast<std::initializer_list<unsigned>*>(list);
    const bool is_fine = std::ranges::count(allowed, attribute->code) != 0 || has_no_bearing(*attribute);
    return is_fine ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  // It gives 1 once it has seen them all.
  return dwarf_getattrs(die.raw(), check, &understood, 0) == 1;
}

}  // namespace

bool has_only(const Die& die, std::initializer_list<unsigned> understood) {
  Die current = die;
  for (unsigned step = 0; current && step < kDeepestNesting; step++) {
    if (!has_only_own(current, understood)) return false;
    const Die origin = current.reference(DW_AT_abstract_origin);
    current = origin ? origin : current.reference(DW_AT_specification);
  }
  return !current;
}

bool takes_no_room(const Die& child) {
  switch (child.tag()) {
    case DW_TAG_member:
      return child.is_declaration();
    case DW_TAG_variable:
    case DW_TAG_constant:
    case DW_TAG_subprogram:
    case DW_TAG_friend:
    case DW_TAG_access_declaration:
    case DW_TAG_imported_declaration:
    case DW_TAG_imported_module:
    case DW_TAG_dwarf_procedure:
    case DW_TAG_template_type_parameter:
    case DW_TAG_template_value_parameter:
    case DW_TAG_template_alias:
    case DW_TAG_GNU_template_template_param:
    case DW_TAG_GNU_template_parameter_pack:
    case kLlvmAnnotationTag:
    case DW_TAG_typedef:
    case DW_TAG_base_type:
    case DW_TAG_unspecified_type:
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
    case DW_TAG_array_type:
    case DW_TAG_string_type:
    case DW_TAG_set_type:
    case DW_TAG_subrange_type:
    case DW_TAG_subroutine_type:
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
    case DW_TAG_ptr_to_member_type:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
      return true;
    default:
      return false;
  }
}

std::optional<int64_t> constant_of(const Die& die, unsigned name, bool is_signed) {
  std::optional<Dwarf_Attribute> attribute = die.attribute(name);
  if (!attribute) return std::nullopt;
  switch (attribute->form) {
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
      if (is_signed) break;
      [[fallthrough]];
    case DW_FORM_udata: {
      Dwarf_Word value = 0;
      return dwarf_formudata(&*attribute, &value) == 0 ? std::optional(static_cast<int64_t>(value))
                                                       : std::nullopt;
    }
    case DW_FORM_sdata:
    case DW_FORM_implicit_const:
      break;
    default:
      return std::nullopt;
  }
  Dwarf_Sword value = 0;
  return dwarf_formsdata(&*attribute, &value) == 0 ? std::optional<int64_t>(value) : std::nullopt;
}

}  // namespace weft::symbols
