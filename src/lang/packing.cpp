#include "lang/packing.h"

#include <algorithm>
#include <bit>
#include <map>

#include "lang/access.h"
#include "lang/library/containers.h"
#include "lang/limits.h"

namespace weft::lang {
namespace {

using library::Choice;
using library::Container;
using trace::Type;
using trace::TypeKind;
using trace::TypeRef;
using trace::ValueStatus;
using PackingKind = Packing::Kind;

// A larger array or struct is taken apart, so that it can be cut.
constexpr uint64_t kLargestFlatSize = 256;
constexpr uint64_t kLargestChunkedSize = 16;
constexpr size_t kDeepestPart = 40;

TypeRef share(Type type) { return std::make_shared<const Type>(std::move(type)); }

// What a type has anywhere inside. A union is not looked into, since nothing says which member it holds.
class Contents {
 public:
  struct Found {
    bool library_object = false;
    bool string = false;
  };

  Found of(const TypeRef& type) {
    if (const auto known = known_.find(type); known != known_.end()) return known->second;
    const Value example = value_in_memory(type, node::cursor());
    Found found;
    if (type->kind == TypeKind::pointer || type->text != Type::Text::none) {
      found.string = text_of(example).has_value();
    } else if (type->kind != TypeKind::variant && library::shape_of(example).index() != 0) {
      found.library_object = true;
    } else if (type->element) {
      found = of(type->element);
    } else if (type->kind != TypeKind::union_type) {
      for (const trace::Member& member : type->members) {
        const Found inner = of(member.type);
        found = {found.library_object || inner.library_object, found.string || inner.string};
      }
    }
    return known_[type] = found;
  }

 private:
  std::map<TypeRef, Found> known_;
};

Packing omitted() { return {.type = share({.kind = TypeKind::omitted})}; }
Packing nothing() { return {.type = trace::void_type()}; }

Packing guarded(Packing inner) {
  Packing outer{PackingKind::guarded, share({.kind = TypeKind::guarded, .element = inner.type}),
                inner.least_size + 1};
  outer.parts.push_back(std::move(inner));
  return outer;
}

Packing missing_part(ValueStatus status) {
  return guarded({.kind = PackingKind::chunks,
                  .type = trace::bool_type(),
                  .least_size = 1,
                  .chunks = {{0, 1, node::missing(status)}}});
}

Packing choice_of(std::vector<Packing> parts, std::vector<NodeRef> is_chosen,
                  const std::vector<std::string>& names) {
  Type type{.kind = TypeKind::choice};
  size_t largest = 0;
  for (size_t index = 0; index < parts.size(); index++) {
    type.members.push_back({names[index], parts[index].type});
    largest = std::max(largest, parts[index].least_size);
  }
  return guarded({.kind = PackingKind::choice,
                  .type = share(std::move(type)),
                  .least_size = largest + 1,
                  .parts = std::move(parts),
                  .is_chosen = std::move(is_chosen)});
}

Packing text_packing(Text text) {
  if (!text.exact_length) {
    const auto ends_at = [&](const NodeRef& place) {
      const NodeRef is_past =
          node::compare(ir::Condition::less_unsigned, node::constant(kMaxStringSize), place);
      const NodeRef is_at_end =
          text.length ? node::either(is_past, node::compare(ir::Condition::equal, place, text.length))
                      : is_past;
      return node::either(is_at_end,
                          node::is_zero(node::load(node::binary(ir::Op::add, text.address, place), 1)));
    };
    text.length = node::search(
        node::constant(0), ends_at, [](const NodeRef& place) { return node::binary(ir::Op::add, place, 1); },
        kMaxStringSize + 2, text.address);
  }
  return {.kind = PackingKind::text,
          .type = share({.kind = TypeKind::text}),
          .least_size = kTextHeadSize,
          .source = std::move(text)};
}

class PackingPlanner {
 public:
  explicit PackingPlanner(bool is_key) : is_key_(is_key) {}

  Packing plan(const Value& value, size_t room) {
    if (parts_ == kMaxPackedParts || depth_ == kDeepestPart) return omitted();
    parts_++;
    depth_++;
    Packing packing = take_apart(library::plain(value), room);
    depth_--;
    return packing.least_size <= room ? std::move(packing) : omitted();
  }

 private:
  Packing take_apart(const Value& value, size_t room) {
    const Type& type = *value.type;
    if (const std::optional<ValueStatus> status = value.slice ? std::nullopt : absence_of(value))
      return missing_part(*status);
    if (!value.slice && type.is_incomplete && !text_of(value)) return missing_part(ValueStatus::unsupported);
    if (!value.slice && is_flat(value)) return flat(value);
    const size_t inside = room - std::min<size_t>(room, 2);
    const library::Shape shape = library::shape_of(value);
    if (const auto* container = std::get_if<Container>(&shape))
      return list(*container, type.class_name, room);
    if (const auto* choice = std::get_if<Choice>(&shape)) return one_of(*choice, inside);
    if (const auto* tuple = std::get_if<library::Tuple>(&shape)) return tuple_of(tuple->parts, room);
    if (const std::optional<Text> text =
            type.element && !type.element->is_signed ? std::nullopt : text_of(value)) {
      if (type.kind != TypeKind::pointer) return guarded(text_packing(*text));
      return choice_of({text_packing(*text), nothing()}, {text->address, node::constant(1)}, {"", ""});
    }
    if (type.kind == TypeKind::array) return array(value, room);
    return type.kind == TypeKind::structure ? fields(value, room) : missing_part(ValueStatus::unsupported);
  }

  bool is_flat(const Value& value) {
    const Type& type = *value.type;
    const Contents::Found found = contents_.of(value.type);
    if (found.library_object || found.string || type.size > kLargestFlatSize) return false;
    if (type.kind != TypeKind::structure && type.kind != TypeKind::array && type.kind != TypeKind::variant)
      return !is_key_ ||
             (type.kind != TypeKind::union_type && (type.kind != TypeKind::floating || is_computable(type)));
    return !is_key_ && address_of(value) != nullptr;
  }

  [[nodiscard]] Packing flat(const Value& value) const {
    const auto size = static_cast<uint16_t>(value.type->size);
    Packing packing{PackingKind::chunks, value.type, size};
    if (is_computable(*value.type)) {
      const NodeRef bits = is_key_ && value.type->kind == TypeKind::floating ? read_scalar(*as_key(value))
                                                                             : read_scalar(value);
      packing.chunks = {{0, static_cast<uint8_t>(size), node::low_bytes(bits, size)}};
      // A value that is worked out can be missing by itself.
      const bool can_fail_alone = bits->can_fail && !std::ranges::all_of(value.parts, &Part::in_memory);
      return can_fail_alone ? guarded(std::move(packing)) : packing;
    }
    if (size > kLargestChunkedSize && address_of(value)) {
      packing.kind = PackingKind::memory;
      packing.source.address = address_of(value);
      return packing;
    }
    for (unsigned offset = 0; offset < size; offset += packing.chunks.back().width) {
      const unsigned width = std::bit_floor(std::min(size - offset, 8U));
      packing.chunks.push_back({static_cast<uint16_t>(offset), static_cast<uint8_t>(width),
                                read_bits(value, 8 * offset, 8 * width)});
    }
    return packing;
  }

  struct Group {
    Type type;
    Packing packing;

    void add(trace::Member member, Packing part) {
      type.members.push_back({.name = std::move(member.name), .type = part.type, .is_base = member.is_base});
      packing.least_size += part.least_size;
      packing.parts.push_back(std::move(part));
    }
    Packing finish() {
      packing.type = share(std::move(type));
      return std::move(packing);
    }
  };

  Packing tuple_of(std::span<const Value> parts, size_t room, trace::Style style = trace::Style::plain) {
    Group group{{.kind = TypeKind::tuple, .style = style}};
    for (const Value& part : parts) group.add({}, plan(part, room - group.packing.least_size));
    return group.finish();
  }

  // The members of an anonymous struct or union are its owner's.
  void add_members(Group& group, const Value& owner, size_t room, bool is_in_union) {
    for (const trace::Member& member : owner.type->members) {
      Value value = value_within(owner, member.bit_offset, member.type);
      value.bit_field_size = member.bit_size;
      if (member.name.empty()) {
        add_members(group, value, room, is_in_union || member.type->kind == TypeKind::union_type);
        continue;
      }
      const size_t left = room - group.packing.least_size;
      const bool is_unknown =
          member.virtual_base_slot != 0 || (is_in_union && (is_key_ || member.type->size > kLargestFlatSize));
      Packing part = is_unknown    ? missing_part(ValueStatus::unsupported)
                     : is_in_union ? flat(value)
                                   : plan(value, left);
      group.type.is_incomplete |= part.type->kind == TypeKind::omitted || part.least_size > left;
      if (group.type.is_incomplete) return;
      group.add(member, std::move(part));
    }
  }

  Packing fields(const Value& value, size_t room) {
    Group group{{.kind = TypeKind::fields}};
    add_members(group, value, room, false);
    return group.finish();
  }

  Packing array(const Value& value, size_t room) {
    const Type& type = *value.type;
    if (const NodeRef start = address_of(value))
      return list(library::contiguous(start, node::constant(type.count), type.element), "", room);
    std::vector<Value> elements;
    for (uint64_t index = 0; index < std::min<uint64_t>(type.count, kMaxElements); index++)
      elements.push_back(value_within(value, index * type.element->size * 8, type.element));
    return tuple_of(elements, room);
  }

  Packing variant_of_enum(const Value& variant, size_t room) {
    const std::vector<trace::Member>& members = variant.type->members;
    if (members.empty()) return nothing();
    if (members[0].name != "__0") return fields(variant, room);
    std::vector<Value> parts;
    parts.reserve(members.size());
    for (const trace::Member& member : members)
      parts.push_back(value_within(variant, member.bit_offset, member.type));
    return tuple_of(parts, room);
  }

  Packing one_of(const Choice& choice, size_t room) {
    if (choice.alternatives.size() > UINT8_MAX) return missing_part(ValueStatus::unsupported);
    std::vector<Packing> parts;
    std::vector<NodeRef> is_chosen;
    std::vector<std::string> names;
    for (const auto& [name, is_held, value] : choice.alternatives) {
      parts.push_back(!value                                   ? nothing()
                      : choice.kind == Choice::Kind::rust_enum ? variant_of_enum(*value, room)
                                                               : plan(*value, room));
      is_chosen.push_back(is_held);
      names.push_back(name);
    }
    return choice_of(std::move(parts), std::move(is_chosen), names);
  }

  Packing list(const Container& container, const std::string& class_name, size_t room) {
    const NodeRef cursor = node::cursor();
    Packing packing{.kind = PackingKind::list, .least_size = kListHeadSize};
    packing.list = {.size = container.size,
                    .is_sound = container.is_sound,
                    .first = container.first,
                    .cursor = cursor,
                    .next = container.next(cursor),
                    .is_end = container.is_indexed ? nullptr : container.is_end(cursor),
                    .is_linked = container.is_linked};
    if (class_name.empty() || std::ranges::count(open_containers_, class_name) < ptrdiff_t{kMaxSelfNesting}) {
      open_containers_.push_back(class_name);
      const Value element = container.element(cursor);
      Packing part = container.kind == Container::Kind::map
                         ? tuple_of(std::array{container.key(cursor), element}, room, trace::Style::entry)
                         : plan(element, room);
      open_containers_.pop_back();
      const bool is_plain = part.kind == PackingKind::chunks || part.kind == PackingKind::memory;
      if (is_plain && part.type == element.type && part.least_size != 0 &&
          !(is_key_ && part.type->kind == TypeKind::floating))
        packing.list.start = container.start;
      if (!is_plain && element.type->size != 0) part.first_byte = read_bits(element, 0, 8);
      if (part.type->kind != TypeKind::omitted) packing.parts.push_back(std::move(part));
    }
    packing.type = share({.kind = TypeKind::list,
                          .element = packing.parts.empty() ? trace::void_type() : packing.parts[0].type});
    return guarded(std::move(packing));
  }

  bool is_key_;
  Contents contents_;
  size_t parts_ = 0;
  size_t depth_ = 0;
  std::vector<std::string> open_containers_;
};

}  // namespace

bool needs_packing(const Value& value) {
  return value.slice != nullptr || Contents().of(value.type).library_object;
}

Packing plan_packing(const Value& value, size_t room, bool is_key) {
  Packing packing = PackingPlanner(is_key).plan(value, room - 1);
  if (packing.kind == PackingKind::guarded) return packing;
  if (address_of(value) && value.type->size != 0) packing.first_byte = read_bits(value, 0, 8);
  return guarded(std::move(packing));
}

}  // namespace weft::lang
