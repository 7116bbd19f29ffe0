#include "symbols/rust_convention.h"

#include <algorithm>

namespace weft::symbols {
namespace {

using trace::TypeKind;
using RustScalars = std::vector<RustScalar>;

constexpr uint64_t kLargestRustPair = 16;

std::optional<RustScalars> scalars_within(const trace::Type& type);

std::optional<RustScalars> scalars_of_struct(const trace::Type& type) {
  RustScalars all;
  size_t members = 0;
  for (const trace::Member& member : type.members) {
    if (member.type->size == 0) continue;
    std::optional<RustScalars> inner = scalars_within(*member.type);
    if (!inner) return std::nullopt;
    members++;
    for (RustScalar& scalar : *inner) scalar.offset += member.bit_offset / 8;
    all.insert(all.end(), inner->begin(), inner->end());
  }
  std::ranges::sort(all, {}, &RustScalar::offset);
  return members == 1 || (members == 2 && all.size() == 2) ? std::optional(all) : std::nullopt;
}

// Its tag is an unused value of what it holds, or else comes before that.
std::optional<RustScalars> scalars_of_option(const trace::Type& type) {
  const auto some = std::ranges::find(type.members, "Some", &trace::Member::name);
  const trace::Member* tag = trace::tag_of(type);
  if (some == type.members.end() || tag == nullptr || some->type->members.size() != 1) return std::nullopt;
  std::optional<RustScalars> all = scalars_of_struct(*some->type);
  if (all && some->type->members[0].type->size == type.size) {
    for (RustScalar& scalar : *all) scalar.is_flag &= scalar.offset != tag->bit_offset / 8;
    return all;
  }
  if (!all || all->size() != 1 || all->front().is_flag) return std::nullopt;
  all->insert(all->begin(), {0, tag->type->size, false, true});
  return all;
}

std::optional<RustScalars> scalars_within(const trace::Type& type) {
  if (type.size > kLargestRustPair || type.stated_alignment > sizeof(uint64_t)) return std::nullopt;
  if (type.kind == TypeKind::structure) return scalars_of_struct(type);
  if (type.kind == TypeKind::variant)
    return type.class_name.starts_with("core::option::Option<") ? scalars_of_option(type) : std::nullopt;
  if (type.kind < TypeKind::boolean || type.kind > TypeKind::reference || type.size > sizeof(uint64_t))
    return std::nullopt;
  const bool is_flag =
      type.kind == TypeKind::boolean || (type.size == 1 && type.enumerators.size() == 2 &&
                                         type.enumerators[0].value == 0 && type.enumerators[1].value == 1);
  return RustScalars{{0, type.size, type.kind == TypeKind::floating, is_flag}};
}

}  // namespace

std::optional<RustScalars> rust_scalars_of(const trace::Type& type) {
  std::optional<RustScalars> all = scalars_within(type);
  if (!all) return std::nullopt;
  if (all->size() == 1) return all->front().size == type.size ? all : std::nullopt;
  // C would put both in one register.
  return all->back().offset >= sizeof(uint64_t) || is_only_for_rust(type) ? all : std::nullopt;
}

// A pair with a 128-bit half, or a vector, can still be in registers.
bool is_passed_indirectly_in_rust(const trace::Type& type) {
  const auto is_aligned = [](const trace::Member& member) {
    return member.type->stated_alignment > sizeof(uint64_t);
  };
  const auto has_wide_number = [](const auto& self, const trace::Type& part) -> bool {
    return (part.kind == TypeKind::integer && part.size > sizeof(uint64_t)) ||
           std::ranges::any_of(part.members,
                               [&](const trace::Member& member) { return self(self, *member.type); });
  };
  if (type.size <= kLargestRustPair || type.kind == TypeKind::unsupported) return false;
  return type.size > 4 * kLargestRustPair ||
         (type.stated_alignment <= sizeof(uint64_t) && std::ranges::none_of(type.members, is_aligned) &&
          !has_wide_number(has_wide_number, type));
}

bool is_only_for_rust(const trace::Type& type) {
  const std::string& name = type.class_name;
  return name.starts_with('(') || name.starts_with('&') || name.starts_with("core::") ||
         name.starts_with("alloc::") || name.starts_with("std::");
}

}  // namespace weft::symbols
