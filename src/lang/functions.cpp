#include "lang/functions.h"

#include <algorithm>

#include "base/text.h"
#include "lang/access.h"
#include "lang/library/operations.h"
#include "lang/text_writer.h"

namespace weft::lang {
namespace {

using ir::Op;
using trace::Style;
using trace::TypeKind;

Error bad_argument(std::string_view function, const Value& value) {
  return error("probe.bad_operand", {{"operator", function}, {"type", value.type->name}});
}

Result<Value> hex_of(const Value& value) {
  const Result<Scalar> number = to_scalar(value);
  if (!number || number->is_floating()) return bad_argument("hex", value);
  const trace::Type type{
      .kind = TypeKind::integer, .name = value.type->name, .size = number->width(), .style = Style::hex};
  return computed_value(std::make_shared<const trace::Type>(type),
                        node::extend(number->node, number->width(), false));
}

// A wider number holds four bytes, as a register does.
Result<Value> ip_of(const Value& value) {
  Value address = value.type->kind == TypeKind::pointer ? WEFT_TRY(dereference(value)) : value;
  const bool is_register = value.type->kind == TypeKind::integer && value.type->size == 8;
  const uint64_t size = is_register ? 4 : address.type->size;
  if ((size != 4 && size != 16) || address.type->kind == TypeKind::floating ||
      address.type->name.find("sockaddr") != std::string::npos)
    return error("probe.bad_ip_address", {{"type", value.type->name}});
  const trace::Type type{
      .kind = TypeKind::integer, .name = address.type->name, .size = size, .style = Style::ip_address};
  return value_within(address, 0, std::make_shared<const trace::Type>(type));
}

Result<Value> bytes_at(const Value& place, const Value& count) {
  static const trace::TypeRef kType =
      trace::styled(trace::unsized_array_of(trace::integer_type(1, false), 1, 0), Style::bytes);
  const Result<Scalar> length = to_scalar(count);
  if (!length || !length->is_integer()) return bad_argument("bytes", count);
  const Result<Value> text = str_value(place, *length);
  if (!text) return bad_argument("bytes", place);
  Value bytes = value_in_memory(kType, read_scalar(*text));
  bytes.dimensions = {{node::constant(0), text->str_length, node::constant(1)}};
  return bytes;
}

Result<Value> fold_of(const Value& value) {
  const std::optional<Text> text = text_in_memory(value);
  if (!text) return error("probe.not_a_string", {{"type", value.type->name}});
  return folded(*text);
}

bool has_vtable(const trace::Type& type) {
  return std::ranges::any_of(type.members, [](const trace::Member& member) {
    return member.name.starts_with("_vptr") ||
           (member.is_base && (member.virtual_base_slot != 0 || has_vtable(*member.type)));
  });
}

// The word before a vtable points to the std::type_info, whose second word points to the mangled name. GCC
// puts a `*` before that of a local class.
Result<Value> dynamic_type_of(const Value& object) {
  const trace::Type& type = *object.type;
  if (type.is_incomplete && has_members(type)) return error("probe.incomplete_type", {{"type", type.name}});
  if (type.name.find("dyn ") != std::string::npos) return bad_argument("typeof", object);
  const bool has_unknown_base = std::ranges::any_of(
      type.members, [](const trace::Member& it) { return it.is_base && it.type->is_incomplete; });
  if (!has_vtable(type) && has_unknown_base) return error("probe.incomplete_type", {{"type", type.name}});
  if (!has_vtable(type)) return literal_value(type.class_name.empty() ? type.name : type.class_name);
  const NodeRef information = node::load(node::binary(Op::subtract, read_bits(object, 0, 64), 8), 8);
  const NodeRef name = node::load(
      node::binary(Op::add, node::only_if(information, information, trace::ValueStatus::unsupported), 8), 8);
  static const trace::TypeRef kType = trace::styled(trace::pointer_to(trace::char_type()), Style::type_name);
  Value text = computed_value(
      kType, node::binary(Op::add, name,
                          node::compare(ir::Condition::equal, node::load(name, 1), node::constant('*'))));
  text.is_str = true;
  return text;
}

}  // namespace

std::optional<size_t> argument_count_of(std::string_view function) {
  if (function == "bytes") return 2;
  return function == "len" || function == "hex" || function == "ip" || function == "typeof" ||
                 function == "fold" || function == "has"
             ? std::optional<size_t>(1)
             : std::nullopt;
}

Result<Value> apply_function(std::string_view function, std::span<const Value> arguments) {
  if (function == "bytes") return bytes_at(arguments[0], arguments[1]);
  if (function == "len") return library::apply_method(arguments[0], "len", {});
  if (function == "fold") return fold_of(arguments[0]);
  if (function == "hex") return hex_of(arguments[0]);
  return function == "ip" ? ip_of(arguments[0]) : dynamic_type_of(arguments[0]);
}

Result<Value> as_type_name(const Value& literal) {
  const std::string name = literal.literal.value_or("");
  const std::vector<std::string_view> parts = split(name, ":");
  std::string mangled;
  for (std::string_view part : parts) {
    if (part == "(anonymous namespace)") part = "_GLOBAL__N_1";
    if (part.find_first_of("<>() *&") != std::string_view::npos) return error("probe.bad_type_comparison");
    mangled += part == "std" && mangled.empty() ? "St" : std::to_string(part.size()) + std::string(part);
  }
  if (parts.empty()) return error("probe.bad_type_comparison");
  return literal_value(parts.size() > (parts[0] == "std" ? 2 : 1) ? "N" + mangled + "E" : mangled);
}

}  // namespace weft::lang
