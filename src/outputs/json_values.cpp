#include "outputs/value_walk.h"

namespace weft::outputs {
namespace {

using analysis::Part;
using analysis::Presence;
using analysis::SlotValue;
using trace::TypeKind;

class JsonValue : public ValueWalk<JsonValue> {
 public:
  JsonValue(JsonWriter& json, const analysis::FieldValue& value, CodeNames names)
      : ValueWalk(value, names), json_(json), is_cut_(value.slot().is_truncated()) {}

  [[nodiscard]] bool is_cut() const { return is_cut_; }
  std::vector<CutContainer> take_cut_containers() { return std::move(cut_containers_); }

 private:
  friend ValueWalk;

  void write_string(const SlotValue& text) {
    if (text.is_missing()) return json_.null();
    json_.value(as_text(text.bytes));
    is_cut_ |= text.is_truncated();
  }

  void write_stack(const SlotValue& stack) { Frames(names_.symbols, names_.space, stack).write_names(json_); }

  void write(Part part, unsigned depth) {
    if (part.type->kind == TypeKind::void_type) return json_.null();
    const Presence presence = budget_.enter(depth) ? value_.presence(part) : Presence::cut;
    is_cut_ |= presence == Presence::cut;
    if (presence != Presence::present) return json_.null();
    write_present(part, depth);
  }

  void write_unsupported() { json_.null(); }
  void write_boolean(Part part) { json_.value(value_.integer(part) != 0); }
  void write_character(Part part) { write_integer(part); }
  void write_integer(Part part) { json_.integer(value_.integer(part), part.type->is_signed); }

  void write_floating(Part part) {
    if (const auto number = value_.floating(part)) return json_.floating(*number);
    json_.null();
  }

  void write_enumeration(Part part) {
    if (const auto* enumerator = value_.enumerator(part)) return json_.value(enumerator->name);
    write_integer(part);
  }

  void write_pointer(Part part) {
    if (const auto text = value_.inner_string(part)) return write_string(*text);
    json_.hex(value_.integer(part));
  }

  void write_code_address(Part part) {
    const auto address = static_cast<uint64_t>(value_.integer(part));
    const trace::Symbol* symbol = names_.find(address);
    symbol != nullptr ? json_.value(symbol->functions.front()) : json_.hex(trace::address_in(address));
  }

  void write_array(Part array, unsigned depth) {
    json_.open_list();
    for (uint64_t index = 0; index < array.element_count(); index++) {
      if (budget_.is_spent() || value_.presence(array.element(index)) == Presence::cut) {
        is_cut_ = true;
        break;
      }
      write(array.element(index), depth + 1);
    }
    json_.close_list();
  }

  void write_structure(Part structure, unsigned depth) {
    if (const auto text = value_.inner_string(structure)) return write_string(*text);
    json_.open_object();
    write_members(structure, depth);
    json_.close_object();
  }

  void write_variant(std::string_view name, Part fields, unsigned depth) {
    const std::vector<trace::Member>& members = fields.type->members;
    if (members.empty()) return json_.value(name);
    json_.open_object();
    json_.key(name);
    if (!is_tuple(*fields.type)) {
      write_structure(fields, depth + 1);
    } else if (members.size() == 1) {
      write(fields.member(members[0]), depth + 1);
    } else {
      json_.list(members, [&](const trace::Member& member) {
        if (&member == members.data() || !budget_.is_spent()) write(fields.member(member), depth + 1);
      });
    }
    json_.close_object();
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
      json_.key(member.name);
      write(structure.member(member), depth + 1);
    }
  }

  void write_hex(analysis::Uint128 number) { json_.hex(number); }
  void write_word(std::string_view word) { json_.value(word); }
  void write_empty() { json_.null(); }
  void write_missing(trace::ValueStatus /*status*/) { write_omitted(); }

  void write_omitted() {
    is_cut_ = true;
    json_.null();
  }

  // `step` gives what leads to the part from its owner.
  void write_inner(const trace::Type& type, unsigned depth, auto step) {
    const size_t cut_before = cut_containers_.size();
    write_packed(type, depth);
    for (size_t index = cut_before; index < cut_containers_.size(); index++)
      cut_containers_[index].first.insert(0, step());
  }

  void write_list(const trace::Type& element, uint16_t count, uint64_t size, unsigned depth) {
    if (count < size) cut_containers_.emplace_back("", size);
    is_cut_ |= count < size;
    json_.open_list();
    for (unsigned index = 0; index < count && !budget_.is_spent(); index++)
      write_inner(element, depth, [&] { return '[' + std::to_string(index) + ']'; });
    json_.close_list();
  }

  void write_fields(const trace::Type& type, unsigned depth) {
    is_cut_ |= type.is_incomplete;
    json_.open_object();
    for (const trace::Member& member : type.members) {
      if (budget_.is_spent()) break;
      json_.key(member.name);
      write_inner(*member.type, depth, [&] { return '.' + member.name; });
    }
    json_.close_object();
  }

  void write_tuple(const trace::Type& type, unsigned depth) {
    json_.open_list();
    for (size_t index = 0; index < type.members.size() && !budget_.is_spent(); index++)
      write_inner(*type.members[index].type, depth, [&] { return '.' + std::to_string(index); });
    json_.close_list();
  }

  void write_named(const trace::Member& variant, unsigned depth) {
    const bool has_one_part = variant.type->kind == TypeKind::tuple && variant.type->members.size() == 1;
    json_.open_object();
    json_.key(variant.name);
    write_inner(has_one_part ? *variant.type->members[0].type : *variant.type, depth,
                [&] { return '.' + variant.name + (has_one_part ? ".0" : ""); });
    json_.close_object();
  }

  JsonWriter& json_;
  bool is_cut_;
  std::vector<CutContainer> cut_containers_;
};

}  // namespace

bool write_json_value(JsonWriter& json, const analysis::FieldValue& value, CodeNames names,
                      std::vector<CutContainer>* cut_containers) {
  JsonValue writer(json, value, names);
  writer.write_field();
  if (cut_containers == nullptr || !writer.is_cut()) return writer.is_cut();
  for (const auto& [path, size] : writer.take_cut_containers())
    cut_containers->emplace_back(value.field().name + path, size);
  return writer.is_cut();
}

}  // namespace weft::outputs
