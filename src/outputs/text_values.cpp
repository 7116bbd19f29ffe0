#include <algorithm>
#include <bit>

#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/value_walk.h"

namespace weft::outputs {
namespace {

using analysis::Part;
using analysis::Presence;
using analysis::SlotValue;
using trace::TypeKind;

// GDB's default for `set print repeats`.
constexpr uint64_t kMostUnfoldedRepeats = 10;

bool is_set_of_flags(const trace::Type& type) {
  return !type.enumerators.empty() &&
         std::ranges::all_of(type.enumerators, [](const trace::Enumerator& flag) {
           return flag.value >= 0 && std::popcount(static_cast<uint64_t>(flag.value)) <= 1;
         });
}

class TextValue : public ValueWalk<TextValue> {
 public:
  TextValue(std::string& out, const analysis::FieldValue& value, CodeNames names)
      : ValueWalk(value, names), out_(out) {}

 private:
  friend ValueWalk;

  void write_note(std::string_view note) {
    out_ += '<';
    out_ += note;
    out_ += '>';
  }

  void write_string(const SlotValue& text) {
    if (text.is_missing()) return write_note(name_of(text.status));
    append_quoted(out_, as_text(text.bytes));
    if (text.is_truncated()) out_ += "...";
  }

  void write_stack(const SlotValue& stack) { Frames(names_.symbols, names_.space, stack).append_text(out_); }

  void write(Part part, unsigned depth) {
    if (!budget_.enter(depth)) return write_note("truncated");
    if (part.type->kind == TypeKind::void_type) return write_note("void");
    const Presence presence = value_.presence(part);
    if (presence != Presence::present) {
      return write_note(presence == Presence::cut ? "truncated" : "optimised out");
    }
    write_present(part, depth);
  }

  void write_unsupported() { write_note("unsupported"); }

  void write_integer(Part part) {
    const analysis::Uint128 bits = value_.integer(part);
    if (value_.field().is_duration || part.type->style == trace::Style::duration)
      return append_duration(out_, static_cast<analysis::Int128>(bits));
    append_integer(out_, bits, part.type->is_signed);
  }

  void write_boolean(Part part) {
    const analysis::Uint128 bits = value_.integer(part);
    if (bits > 1) return write_integer(part);
    out_ += bits == 1 ? "true" : "false";
  }

  void write_character(Part part) {
    const auto character = static_cast<char>(value_.integer(part));
    write_integer(part);
    out_ += ' ';
    append_quoted(out_, {&character, 1}, '\'');
  }

  void write_floating(Part part) {
    if (const auto number = value_.floating(part)) return append_floating(out_, *number);
    write_unsupported();
  }

  void write_enumeration(Part part) {
    if (const trace::Enumerator* enumerator = value_.enumerator(part)) {
      out_ += escape_for_terminal(enumerator->name);
      return;
    }
    const analysis::Uint128 bits = value_.integer(part);
    if (bits == 0 || bits > UINT64_MAX || !is_set_of_flags(*part.type)) return write_integer(part);
    write_flags(*part.type, static_cast<uint64_t>(bits));
  }

  void write_flags(const trace::Type& type, uint64_t bits) {
    std::string_view separator = "(";
    for (const trace::Enumerator& flag : type.enumerators) {
      if ((bits & static_cast<uint64_t>(flag.value)) == 0) continue;
      bits &= ~static_cast<uint64_t>(flag.value);
      out_ += std::exchange(separator, " | ");
      out_ += escape_for_terminal(flag.name);
    }
    if (bits != 0) {
      out_ += separator;
      out_ += "unknown: ";
      append_hex(out_, bits);
    }
    out_ += ')';
  }

  void write_pointer(Part part) {
    if (part.type->kind == TypeKind::reference) out_ += '@';
    const auto address = static_cast<uint64_t>(value_.integer(part));
    append_hex(out_, address);
    if (address == 0) return;
    if (const auto text = value_.inner_string(part)) {
      out_ += ' ';
      write_string(*text);
    } else if (const trace::Symbol* symbol = names_.find_pointee(address)) {
      out_ += ' ';
      write_note(escape_for_terminal(symbol->functions.back()));
    }
  }

  void write_code_address(Part part) {
    const auto address = static_cast<uint64_t>(value_.integer(part));
    const trace::Symbol* symbol = names_.find(address);
    if (symbol == nullptr) return append_hex(out_, trace::address_in(address));
    out_ += escape_for_terminal(symbol->functions.front());
  }

  [[nodiscard]] uint64_t repeats_at(Part array, uint64_t first) const {
    uint64_t next = first + 1;
    while (next < array.element_count() && value_.same(array.element(first), array.element(next))) next++;
    return next - first;
  }

  void write_array(Part array, unsigned depth) {
    out_ += '{';
    for (uint64_t index = 0; index < array.element_count();) {
      if (budget_.is_spent() || value_.presence(array.element(index)) == Presence::cut) {
        out_ += "...";
        break;
      }
      if (index != 0) out_ += ", ";
      write(array.element(index), depth + 1);
      const uint64_t repeats = repeats_at(array, index);
      if (repeats > kMostUnfoldedRepeats) out_ += " <repeats " + std::to_string(repeats) + " times>";
      index += repeats > kMostUnfoldedRepeats ? repeats : 1;
    }
    out_ += '}';
  }

  void write_structure(Part structure, unsigned depth) {
    if (const auto text = value_.inner_string(structure)) return write_string(*text);
    if (structure.type->is_incomplete) return write_note("incomplete type");
    out_ += '{';
    if (structure.type->members.empty()) write_note("No data fields");
    std::string_view separator;
    for (const trace::Member& member : structure.type->members) {
      const Part part = structure.member(member);
      const bool is_virtual = member.virtual_base_slot != 0;
      if (!budget_.enter(depth) || (!is_virtual && value_.presence(part) == Presence::cut)) {
        out_ += "...";
        break;
      }
      out_ += std::exchange(separator, ", ");
      write_member_name(member);
      is_virtual ? write_note("virtual base") : write(part, depth + 1);
    }
    out_ += '}';
  }

  void write_variant(std::string_view name, Part fields, unsigned depth) {
    out_ += escape_for_terminal(name);
    if (fields.type->members.empty()) return;
    if (!is_tuple(*fields.type)) {
      out_ += ' ';
      return write_structure(fields, depth + 1);
    }
    std::string_view separator = "(";
    for (const trace::Member& member : fields.type->members) {
      out_ += std::exchange(separator, ", ");
      write(fields.member(member), depth + 1);
      if (budget_.is_spent()) break;
    }
    out_ += ')';
  }

  void write_member_name(const trace::Member& member) {
    if (member.name.empty()) return;
    if (member.is_base) {
      write_note(escape_for_terminal(member.name));
    } else {
      out_ += escape_for_terminal(member.name);
    }
    out_ += " = ";
  }

  void write_hex(analysis::Uint128 number) { append_hex(out_, number); }
  void write_word(std::string_view word) { out_ += escape_for_terminal(word); }
  void write_empty() { write_note("empty"); }
  void write_missing(trace::ValueStatus status) { write_note(name_of(status)); }
  void write_omitted() { out_ += "..."; }

  void write_list(const trace::Type& element, uint16_t count, uint64_t size, unsigned depth) {
    out_ += '{';
    for (unsigned index = 0; index < count && !budget_.is_spent(); index++) {
      if (index != 0) out_ += ", ";
      write_packed(element, depth);
    }
    if (count < size) out_.append(count != 0 ? ", ... " : "... ").append(std::to_string(size)) += " in all";
    out_ += '}';
  }

  void write_fields(const trace::Type& type, unsigned depth) {
    out_ += '{';
    for (std::string_view separator; const trace::Member& member : type.members) {
      if (budget_.is_spent()) break;
      out_ += std::exchange(separator, ", ");
      write_member_name(member);
      write_packed(*member.type, depth);
    }
    out_ += type.is_incomplete ? "...}" : "}";
  }

  void write_tuple(const trace::Type& type, unsigned depth) {
    const bool is_entry = type.style == trace::Style::entry;
    out_ += is_entry ? '[' : '(';
    for (std::string_view separator; const trace::Member& member : type.members) {
      if (budget_.is_spent()) break;
      out_ += std::exchange(separator, is_entry ? "] = " : ", ");
      write_packed(*member.type, depth);
    }
    if (!is_entry) out_ += ')';
  }

  void write_named(const trace::Member& variant, unsigned depth) {
    write_word(variant.name);
    if (variant.type->kind != TypeKind::tuple) out_ += ' ';
    write_packed(*variant.type, depth);
  }

  std::string& out_;
};

}  // namespace

bool takes_lines(const analysis::FieldValue& value) {
  return value.field().slot.encoding == trace::Encoding::stack && !value.slot().is_missing();
}

void append_text_value(std::string& out, const analysis::FieldValue& value, CodeNames names) {
  TextValue(out, value, names).write_field();
}

}  // namespace weft::outputs
