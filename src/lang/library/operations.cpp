#include "lang/library/operations.h"

#include <algorithm>

#include "base/text.h"
#include "lang/access.h"
#include "lang/library/containers.h"
#include "lang/library/object.h"
#include "lang/limits.h"
#include "trace/member_lookup.h"

namespace weft::lang::library {
namespace {

using trace::TypeKind;
using trace::ValueStatus;

constexpr size_t kMostLayers = 16;

constexpr std::string_view kSizes = "size len length";
constexpr std::string_view kEmptiness = "empty is_empty";
constexpr std::string_view kMembership = "contains contains_key";
constexpr std::string_view kUnwrapping = "get load lock borrow as_str string native";
constexpr std::string_view kOthers =
    "front first back last at has_value is_some is_none value unwrap index count";

bool is_among(std::string_view words, std::string_view name) {
  return std::ranges::count(split(words), name) != 0;
}

Value truth(const NodeRef& bit) { return computed_value(trace::bool_type(), bit); }

// One layer further in, if there is one.
std::optional<Value> inside_of(const Value& value) {
  if (is_rust_pointer(*value.type)) {
    Result<Value> target = dereference(value);
    return target ? std::optional(std::move(*target)) : std::nullopt;
  }
  Shape shape = shape_of(value);
  auto* stand_in = std::get_if<StandIn>(&shape);
  return stand_in != nullptr ? std::optional(std::move(stand_in->value)) : std::nullopt;
}

// A string that knows its length is a container of characters.
std::optional<Container> container_of(const Value& object) {
  Shape shape = shape_of(object);
  if (auto* container = std::get_if<Container>(&shape)) return std::move(*container);
  const trace::Type& type = *object.type;
  if (type.kind == TypeKind::array && !type.is_incomplete && type.first_index == 0 && address_of(object))
    return contiguous(address_of(object), node::constant(type.count), type.element);
  const std::optional<Text> text = type.kind == TypeKind::structure ? text_of(object) : std::nullopt;
  return text ? std::optional(contiguous(text->address, text->length, trace::char_type())) : std::nullopt;
}

NodeRef unless_end(const Container& container, const NodeRef& cursor, ValueStatus status) {
  return node::only_if(node::is_zero(container.is_end(cursor)), cursor, status);
}

// In a list, the cursor counts its steps in the bits above the address.
Value element_at(const Container& container, const NodeRef& index) {
  const NodeRef in_range = node::only_if(below(index, container.size), index, ValueStatus::out_of_range);
  if (container.is_indexed) return container.element(in_range);
  constexpr uint64_t kOneStep = uint64_t{1} << 48;
  const NodeRef found = node::search(
      container.first, [&](const NodeRef& cursor) { return equal(cursor / kOneStep, in_range); },
      [&](const NodeRef& cursor) {
        return container.next(cursor % kOneStep) + (cursor / kOneStep + 1) * kOneStep;
      },
      kMaxScanRounds, in_range);
  return container.element(unless_end(container, found % kOneStep, ValueStatus::inconsistent));
}

Result<NodeRef> look_up(const Container& container, const Value& wanted) {
  const ValueAt& key_at = container.key ? container.key : container.element;
  const Key key = WEFT_TRY(Key::of(wanted, key_at(node::cursor())));
  if (NodeRef found = container.find ? container.find(key) : nullptr) return found;
  return node::search(
      container.first,
      [&](const NodeRef& cursor) {
        return node::either(container.is_end(cursor), key.equals(key_at(cursor)));
      },
      container.next, kMaxScanRounds, key.invariant());
}

Result<NodeRef> position_in(const Value& object, const Value& index) {
  const Result<Scalar> number = to_scalar(index);
  if (number && number->is_integer()) return number->node;
  return error("probe.bad_operands",
               {{"operator", "[]"}, {"left", object.type->name}, {"right", index.type->name}});
}

Result<Value> element_for(const Value& object, const Container& container, const Value& index) {
  if (container.kind == Container::Kind::sequence)
    return element_at(container, WEFT_TRY(position_in(object, index)));
  return container.element(
      unless_end(container, WEFT_TRY(look_up(container, index)), ValueStatus::no_such_key));
}

Value held(const Choice::Alternative& alternative) {
  return only_if(alternative.is_held,
                 alternative.value.value_or(computed_value(int_type(), node::constant(0))),
                 ValueStatus::not_held);
}

std::optional<size_t> number_in(const std::string& name) {
  const bool is_number =
      !name.empty() && name.size() < 6 && name.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? std::optional(std::stoul(name)) : std::nullopt;
}

// A variant by its name, or a field that only one of them has.
std::optional<Value> part_of_enum(const Choice& choice, const std::string& name, const std::string& field) {
  std::vector<Value> fields;
  for (const Choice::Alternative& variant : choice.alternatives) {
    if (variant.name == name) return held(variant);
    if (Result<Value> found = member_of(held(variant), field)) fields.push_back(std::move(*found));
  }
  return fields.size() == 1 ? std::optional(fields[0]) : std::nullopt;
}

std::optional<Value> part_of_shape(const Shape& shape, const std::string& name, const std::string& field) {
  const size_t number = number_in(name).value_or(SIZE_MAX);
  if (const auto* tuple = std::get_if<Tuple>(&shape); tuple != nullptr && number < tuple->parts.size())
    return follow_reference(tuple->parts[number]);
  const auto* choice = std::get_if<Choice>(&shape);
  if (choice == nullptr) return std::nullopt;
  if (choice->kind == Choice::Kind::rust_enum) return part_of_enum(*choice, name, field);
  if (number < choice->alternatives.size() && choice->alternatives[number].value)
    return held(choice->alternatives[number]);
  return std::nullopt;
}

// The alternative of an optional, an Option or a Result that has the value.
std::optional<Choice::Alternative> success_of(const Shape& shape) {
  const auto* choice = std::get_if<Choice>(&shape);
  if (choice == nullptr || choice->kind == Choice::Kind::variant) return std::nullopt;
  if (choice->kind == Choice::Kind::optional) return choice->alternatives[0];
  for (const Choice::Alternative& variant : choice->alternatives) {
    const Result<Value> field = member_of(*variant.value, "__0");
    if (field && (variant.name == "Some" || variant.name == "Ok"))
      return Choice::Alternative{"", variant.is_held, *field};
  }
  return std::nullopt;
}

std::optional<Result<Value>> container_method(const Value& object, const Container& it, std::string_view name,
                                              std::span<const Value> arguments) {
  if (arguments.size() == 1 && (name == "at" || name == "get")) return element_for(object, it, arguments[0]);
  if (arguments.size() == 1 && is_among(kMembership, name) && !text_of(object)) {
    const Result<NodeRef> found = look_up(it, arguments[0]);
    return found ? truth(node::is_zero(it.is_end(*found))) : Result<Value>(found.error());
  }
  if (!arguments.empty()) return std::nullopt;
  if (is_among(kSizes, name)) return computed_value(unsigned_long_type(), it.size);
  if (is_among(kEmptiness, name)) return truth(node::is_zero(it.size));
  if (it.kind != Container::Kind::sequence) return std::nullopt;
  if (name == "front" || name == "first") return element_at(it, node::constant(0));
  if (name != "back" && name != "last") return std::nullopt;
  return it.last ? it.element(node::only_if(it.size, it.last, ValueStatus::out_of_range))
                 : element_at(it, it.size - 1);
}

std::optional<Value> choice_method(const Shape& shape, std::string_view name) {
  if (const std::optional<Choice::Alternative> success = success_of(shape)) {
    if (name == "has_value" || name == "is_some") return truth(success->is_held);
    if (name == "is_none") return truth(node::is_zero(success->is_held));
    if (name == "value" || name == "unwrap") return held(*success);
  }
  const auto* choice = std::get_if<Choice>(&shape);
  if (choice == nullptr || choice->kind != Choice::Kind::variant || name != "index") return std::nullopt;
  NodeRef index = node::missing(ValueStatus::not_held);
  for (size_t number = choice->alternatives.size() - 1; number-- > 0;)
    index = node::select(choice->alternatives[number].is_held, node::constant(number), index);
  return computed_value(unsigned_long_type(), index);
}

}  // namespace

Value behind_references(const Value& value) {
  Value inner = value;
  for (size_t layer = 0; layer < kMostLayers; layer++) {
    std::optional<Value> next = inside_of(inner);
    if (!next) break;
    inner = std::move(*next);
  }
  return inner;
}

std::optional<Result<Value>> subscript_of(const Value& object, const Value& index) {
  // Rust's raw pointers index as C's do.
  const Value inner = object.type->name.starts_with('*') ? object : behind_references(object);
  if (inner.type->kind == TypeKind::array && object.type->kind == TypeKind::array && !object.slice)
    return std::nullopt;
  if (const std::optional<Container> container = container_of(inner))
    return element_for(inner, *container, index);
  const Shape shape = shape_of(inner);
  const auto* tuple = std::get_if<Tuple>(&shape);
  const Result<NodeRef> position = position_in(inner, index);
  if (tuple == nullptr) return std::nullopt;
  if (!position || !(*position)->is_constant())
    return position ? error("probe.no_address") : position.error();
  if ((*position)->value < tuple->parts.size()) return follow_reference(tuple->parts[(*position)->value]);
  return computed_value(tuple->parts.empty() ? int_type() : tuple->parts[0].type,
                        node::missing(ValueStatus::out_of_range));
}

std::optional<Value> content_of(const Value& object) {
  const std::optional<Choice::Alternative> success = success_of(shape_of(object));
  return success ? std::optional(held(*success)) : std::nullopt;
}

Result<Value> named_part_of(const Value& object, const std::string& name) {
  const std::string field = number_in(name) ? "__" + name : name;
  Value layer = object;
  for (size_t depth = 0;; depth++) {
    Result<Value> member = member_of(layer, field);
    if (member ||
        (member.error().name != "probe.no_such_member" && member.error().name != "probe.not_a_struct"))
      return member;
    if (std::optional<Value> part = part_of_shape(shape_of(layer), name, field)) return *part;
    std::optional<Value> next = depth < kMostLayers ? inside_of(layer) : std::nullopt;
    if (!next) return member;
    layer = std::move(*next);
  }
}

Result<Value> slice_of(const Value& object, const Scalar& begin, const Scalar& end) {
  if (!begin.is_integer() || !end.is_integer())
    return error("probe.bad_operands",
                 {{"operator", ".."}, {"left", begin.type->name}, {"right", end.type->name}});
  const NodeRef count =
      node::only_if(node::compare(ir::Condition::less_or_equal_signed, begin.node, end.node),
                    end.node - begin.node, ValueStatus::out_of_range);
  const Value inner = object.type->name.starts_with('*') ? object : behind_references(object);
  const bool is_raw =
      !inner.slice && (inner.type->kind == TypeKind::pointer || inner.type->kind == TypeKind::array);
  std::optional<Container> whole = is_raw ? std::nullopt : container_of(inner);
  if (!is_raw && !(whole && whole->is_indexed))
    return error("probe.not_a_pointer", {{"type", object.type->name}});
  const NodeRef size =
      is_raw ? count
             : node::only_if(node::both(at_most(begin.node, end.node), at_most(end.node, whole->size)), count,
                             ValueStatus::out_of_range);
  const Value first = is_raw ? WEFT_TRY(element_of(inner, begin)) : whole->element(begin.node);
  if (first.type->is_incomplete) return error("probe.incomplete_type", {{"type", first.type->name}});
  const bool is_contiguous = (is_raw || whole->start) && address_of(first);
  if (is_raw && !is_contiguous) return error("probe.no_address");
  Value slice = value_in_memory(trace::unsized_array_of(first.type, 1, 0),
                                is_contiguous ? address_of(first) : node::missing(ValueStatus::unsupported));
  const bool is_text =
      first.type->kind == TypeKind::character && first.type->is_signed && (is_raw || text_of(inner));
  if (is_text)
    return str_value(computed_value(trace::pointer_to(first.type), address_of(first)),
                     Scalar{unsigned_long_type(), size});
  slice.slice = std::make_shared<const Container>(
      is_contiguous ? contiguous(address_of(first), size, first.type)
                    : indexed(size, [element = whole->element, start = begin.node](const NodeRef& index) {
                        return element(start + index);
                      }));
  return slice;
}

Result<Value> is_variant(const Value& object, const std::string& name) {
  const Value inner = behind_references(object);
  const std::string_view wanted = split(name, ":").back();
  std::vector<std::string> names;
  if (const Shape shape = shape_of(inner); inner.type->kind == TypeKind::variant) {
    for (const Choice::Alternative& variant : std::get<Choice>(shape).alternatives) {
      if (variant.name == wanted) return truth(variant.is_held);
      names.push_back(variant.name);
    }
  } else if (inner.type->kind == TypeKind::enumeration) {
    for (const trace::Enumerator& known : inner.type->enumerators) {
      const Scalar number =
          convert({long_type(), node::constant(static_cast<uint64_t>(known.value))}, inner.type);
      if (known.name == wanted) return truth(equal(read_scalar(inner), number.node));
      names.push_back(known.name);
    }
  }
  return error("probe.no_such_variant", {{"type", inner.type->name}, {"variant", name}, {"variants", names}});
}

bool is_method(std::string_view name) {
  return std::ranges::any_of(std::array{kSizes, kEmptiness, kMembership, kUnwrapping, kOthers},
                             [&](std::string_view words) { return is_among(words, name); });
}

Result<Value> apply_method(const Value& object, const std::string& name, std::span<const Value> arguments) {
  Value layer = object;
  for (size_t depth = 0; depth < kMostLayers; depth++) {
    const Shape shape = shape_of(layer);
    if (const std::optional<Container> container = container_of(layer)) {
      if (auto answer = container_method(layer, *container, name, arguments)) return *answer;
      if (name == "as_str" && text_of(layer)) return layer;
    }
    if (const auto* tuple = std::get_if<Tuple>(&shape);
        tuple != nullptr && template_name(*layer.type) == "std::array") {
      const Container in_registers = indexed(node::constant(tuple->parts.size()), [&](const NodeRef& index) {
        return index->is_constant()
                   ? tuple->parts[index->value]
                   : computed_value(int_type(),
                                    index->is_missing() ? index : node::missing(ValueStatus::unsupported));
      });
      if (auto answer = arguments.empty() ? container_method(layer, in_registers, name, {}) : std::nullopt)
        return *answer;
    }
    if (auto answer = arguments.empty() ? choice_method(shape, name) : std::nullopt) return *answer;
    if (const auto* stand_in = std::get_if<StandIn>(&shape); stand_in != nullptr && arguments.empty()) {
      if (stand_in->ticks && name == "count") return *stand_in->ticks;
      if (!stand_in->ticks && is_among(kUnwrapping, name) && !is_rust_pointer(*stand_in->value.type))
        return stand_in->value;
    }
    std::optional<Value> next = inside_of(layer);
    if (!next) break;
    layer = std::move(*next);
  }
  return error("probe.no_such_method", {{"type", object.type->name}, {"method", name}});
}

}  // namespace weft::lang::library
