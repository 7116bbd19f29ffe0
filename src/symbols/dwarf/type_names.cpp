#include "symbols/dwarf/type_names.h"

#include <algorithm>
#include <array>

#include "symbols/dwarf/array_shape.h"

namespace weft::symbols {
namespace {

// GCC's spellings, and the usual ones.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kUsualSpellings = {
    {{"short int", "short"},
     {"short unsigned int", "unsigned short"},
     {"long int", "long"},
     {"long unsigned int", "unsigned long"},
     {"long long int", "long long"},
     {"long long unsigned int", "unsigned long long"},
     {"__int128 unsigned", "unsigned __int128"}}};

std::string join(std::string_view left, std::string_view right) {
  return std::string(left).append(right.empty() ? "" : " ").append(right);
}

// C writes a type inside out: each step wraps the declarator so far.
class Speller {
 public:
  explicit Speller(DebugInformation& debug) : debug_(debug) {}

  std::string spell(const Die& type, const std::string& declarator) {
    if (steps_++ > kDeepestNesting) return "...";
    switch (type.tag()) {
      case 0:
        return join("void", declarator);
      case DW_TAG_pointer_type:
        return pointer(type, "*", declarator);
      case DW_TAG_reference_type:
        return pointer(type, "&", declarator);
      case DW_TAG_rvalue_reference_type:
        return pointer(type, "&&", declarator);
      case DW_TAG_ptr_to_member_type:
        return pointer(type, debug_.qualified_name(type.reference(DW_AT_containing_type)) + "::*",
                       declarator);
      case DW_TAG_const_type:
        return qualified(type, "const", declarator);
      case DW_TAG_volatile_type:
        return qualified(type, "volatile", declarator);
      case DW_TAG_atomic_type:
        return qualified(type, "_Atomic", declarator);
      case DW_TAG_restrict_type:
        return spell(type.type(), declarator);
      case DW_TAG_array_type:
        return spell(type.type(), declarator + brackets(type));
      case DW_TAG_string_type:
        return join("character " + brackets(type), declarator);
      case DW_TAG_subroutine_type:
      case DW_TAG_subprogram:
        return spell(type.type(), declarator + parameters(type));
      default:
        return join(plain_name(type), declarator);
    }
  }

 private:
  std::string pointer(const Die& type, const std::string& sign, const std::string& declarator) {
    if (!type.name().empty()) return join(type.name(), declarator);
    const int target = type.type().tag();
    const bool binds_tighter = target == DW_TAG_array_type || target == DW_TAG_subroutine_type;
    const bool is_qualified = declarator.starts_with("const") || declarator.starts_with("volatile");
    const std::string wrapped = sign + (is_qualified ? " " : "") + declarator;
    return spell(type.type(), binds_tighter ? "(" + wrapped + ")" : wrapped);
  }

  std::string qualified(const Die& type, std::string_view qualifier, const std::string& declarator) {
    if (type.type().tag() == DW_TAG_pointer_type) return spell(type.type(), join(qualifier, declarator));
    const std::string inner = spell(type.type(), declarator);
    return inner.starts_with(std::string(qualifier) + " ") ? inner : join(qualifier, inner);
  }

  std::string brackets(const Die& array) {
    const std::optional<ArrayShape> shape = shape_of(debug_, array);
    if (!shape) return "[]";
    std::string text;
    for (const Subrange& range : shape->subranges) {
      const std::optional<uint64_t> count = range.constant_count();
      text += "[" + (count ? std::to_string(*count) : "") + "]";
    }
    return text;
  }

  std::string parameters(const Die& function) {
    std::string list;
    for (const Die& child : function.children()) {
      if (child.tag() != DW_TAG_formal_parameter && child.tag() != DW_TAG_unspecified_parameters) continue;
      list += list.empty() ? "" : ", ";
      list += child.tag() == DW_TAG_formal_parameter ? spell(child.type(), "") : "...";
    }
    return "(" + (list.empty() ? "void" : list) + ")";
  }

  std::string plain_name(const Die& type) {
    const int tag = type.tag();
    if (tag == DW_TAG_base_type) {
      for (const auto& [gcc, usual] : kUsualSpellings) {
        if (type.name() == gcc) return std::string(usual);
      }
      return std::string(type.name());
    }
    if (tag == DW_TAG_subrange_type && type.name().empty()) return spell(type.type(), "");
    if (!type.is_aggregate() && tag != DW_TAG_enumeration_type) return debug_.qualified_name(type);
    const char* keyword = tag == DW_TAG_union_type ? "union" : type.is_aggregate() ? "struct" : "enum";
    if (type.name().empty()) return join(keyword, "{...}");
    return needs_keyword(type) ? join(keyword, type.name()) : debug_.qualified_name(type);
  }

  // A unit that dwz made names no language; the module's first one stands in.
  bool needs_keyword(const Die& type) {
    const Unit& own = debug_.unit_of(type.unit());
    if (own.language() != 0) return own.is_c();
    if (!debug_.scope_of(type).empty()) return false;
    const auto first = std::ranges::find_if(debug_.units(), [](const Unit* unit) {
      return unit->language() != 0 && unit->language() != DW_LANG_Mips_Assembler;
    });
    return first != debug_.units().end() && (*first)->is_c();
  }

  DebugInformation& debug_;
  unsigned steps_ = 0;
};

}  // namespace

std::string type_name(DebugInformation& debug, const Die& type) { return Speller(debug).spell(type, ""); }

}  // namespace weft::symbols
