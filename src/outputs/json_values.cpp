#include <cmath>

#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "outputs/value_walk.h"

namespace weft::outputs {
namespace {

using analysis::Part;
using analysis::Presence;
using analysis::SlotValue;
using trace::TypeKind;

class JsonValue : public ValueWalk<JsonValue> {
 public:
  JsonValue(std::string& out, const analysis::FieldValue& value, CodeNames names)
      : ValueWalk(out, value, names), is_cut_(value.slot().is_truncated()) {}

  [[nodiscard]] bool is_cut() const { return is_cut_; }

 private:
  friend ValueWalk;

  void write_null() { out_ += "null"; }

  // Starts an element of the list or the object that is open.
  void separate() {
    if (out_.back() != '[' && out_.back() != '{') out_ += ',';
  }

  void write_string(const SlotValue& text) {
    if (text.is_missing()) return write_null();
    append_json_string(out_, as_text(text.bytes));
    is_cut_ |= text.is_truncated();
  }

  void write_address(analysis::Uint128 address) {
    out_ += '"';
    append_hex(out_, address);
    out_ += '"';
  }

  void write_stack(const SlotValue& stack) {
    out_ += '[';
    for (ByteReader addresses(stack.bytes); addresses.remaining() >= sizeof(uint64_t);) {
      const auto address = addresses.read<uint64_t>();
      const trace::Symbol* symbol = names_.find(address);
      if (symbol == nullptr) {
        separate();
        write_address(trace::address_in(address));
        continue;
      }
      for (const std::string& function : symbol->functions) {
        separate();
        append_json_string(out_, function);
      }
    }
    out_ += ']';
  }

  void write(Part part, unsigned depth) {
    if (part.type->kind == TypeKind::void_type) return write_null();
    const Presence presence = budget_.enter(depth) ? value_.presence(part) : Presence::cut;
    is_cut_ |= presence == Presence::cut;
    if (presence != Presence::present) return write_null();
    write_present(part, depth);
  }

  void write_unsupported() { write_null(); }
  void write_boolean(Part part) { out_ += value_.integer(part) != 0 ? "true" : "false"; }
  void write_character(Part part) { write_integer(part); }
  void write_integer(Part part) { append_integer(out_, value_.integer(part), part.type->is_signed); }

  void write_floating(Part part) {
    if (const auto number = value_.floating(part)) return append_json_floating(out_, *number);
    write_null();
  }

  void write_enumeration(Part part) {
    if (const auto* enumerator = value_.enumerator(part)) return append_json_string(out_, enumerator->name);
    write_integer(part);
  }

  void write_pointer(Part part) {
    if (const auto text = value_.inner_string(part)) return write_string(*text);
    write_address(value_.integer(part));
  }

  void write_code_address(Part part) {
    const auto address = static_cast<uint64_t>(value_.integer(part));
    const trace::Symbol* symbol = names_.find(address);
    if (symbol == nullptr) return write_address(trace::address_in(address));
    append_json_string(out_, symbol->functions.front());
  }

  void write_array(Part array, unsigned depth) {
    out_ += '[';
    for (uint64_t index = 0; index < array.element_count(); index++) {
      if (budget_.is_spent() || value_.presence(array.element(index)) == Presence::cut) {
        is_cut_ = true;
        break;
      }
      separate();
      write(array.element(index), depth + 1);
    }
    out_ += ']';
  }

  void write_structure(Part structure, unsigned depth) {
    if (const auto text = value_.inner_string(structure)) return write_string(*text);
    out_ += '{';
    write_members(structure, depth);
    out_ += '}';
  }

  void write_variant(std::string_view name, Part fields, unsigned depth) {
    const std::vector<trace::Member>& members = fields.type->members;
    if (members.empty()) return append_json_string(out_, name);
    out_ += '{';
    append_json_string(out_, name);
    out_ += ':';
    if (!is_tuple(*fields.type)) {
      write_structure(fields, depth + 1);
    } else if (members.size() == 1) {
      write(fields.member(members[0]), depth + 1);
    } else {
      out_ += '[';
      for (const trace::Member& member : members) {
        separate();
        write(fields.member(member), depth + 1);
        if (budget_.is_spent()) break;
      }
      out_ += ']';
    }
    out_ += '}';
  }

  // The members of an anonymous struct or union are its owner's, as in C.
  void write_members(Part structure, unsigned depth) {
    for (const trace::Member& member : structure.type->members) {
      if (!budget_.enter(depth)) {
        is_cut_ = true;
        return;
      }
      if (member.name.empty()) {
        write_members(structure.member(member), depth + 1);
        continue;
      }
      separate();
      append_json_string(out_, member.name);
      out_ += ':';
      write(structure.member(member), depth + 1);
    }
  }

  bool is_cut_;
};

}  // namespace

bool append_json_value(std::string& out, const analysis::FieldValue& value, CodeNames names) {
  JsonValue writer(out, value, names);
  writer.write_field();
  return writer.is_cut();
}

void append_json_floating(std::string& out, const analysis::Floating& value) {
  const bool is_finite = std::visit([](auto number) { return std::isfinite(number); }, value);
  if (!is_finite) out += '"';
  append_floating(out, value);
  if (!is_finite) out += '"';
}

}  // namespace weft::outputs
