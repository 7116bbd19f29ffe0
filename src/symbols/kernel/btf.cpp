#include "symbols/kernel/btf.h"

#include <bpf/btf.h>

#include "symbols/terms.h"

namespace weft::symbols {
namespace {

using trace::Type;
using trace::TypeKind;
using trace::TypeRef;

constexpr std::pair<std::string_view, uint32_t> kTags[] = {{"struct ", BTF_KIND_STRUCT},
                                                           {"union ", BTF_KIND_UNION},
                                                           {"enum ", BTF_KIND_ENUM},
                                                           {"enum ", BTF_KIND_ENUM64},
                                                           {"", BTF_KIND_TYPEDEF}};

std::string join(std::string left, const std::string& right) {
  return right.empty() ? left : left.append(" ").append(right);
}

Type integer(const btf_type& described) {
  if ((btf_int_encoding(&described) & BTF_INT_BOOL) != 0) return *trace::bool_type();
  return *trace::integer_type(described.size, (btf_int_encoding(&described) & BTF_INT_SIGNED) != 0);
}

uint32_t enumerator_name(const btf_type& described, size_t index) {
  return btf_is_enum(&described) ? btf_enum(&described)[index].name_off
                                 : btf_enum64(&described)[index].name_off;
}

int64_t enumerator_value(const btf_type& described, size_t index) {
  if (!btf_is_enum(&described)) return static_cast<int64_t>(btf_enum64_value(btf_enum64(&described) + index));
  const int32_t value = btf_enum(&described)[index].val;
  return btf_kflag(&described) ? int64_t{value} : int64_t{static_cast<uint32_t>(value)};
}

}  // namespace

Result<std::shared_ptr<Btf>> Btf::open(const std::string& path, std::shared_ptr<Btf> base) {
  btf* data = btf__parse_raw_split(path.c_str(), base ? base->data_ : nullptr);
  if (data == nullptr) return error("kernel.bad_btf", {{"errno", Errno{errno}}, {"path", path}});
  return std::shared_ptr<Btf>(new Btf(data, std::move(base)));
}

Btf::~Btf() { btf__free(data_); }

uint32_t Btf::first_own_id() const { return base_ ? btf__type_cnt(base_->data_) : 1; }

const btf_type& Btf::entry(uint32_t id) const {
  const btf_type* found = btf__type_by_id(data_, id);
  return found != nullptr ? *found : *btf__type_by_id(data_, 0);
}

std::string Btf::text(uint32_t offset) const {
  const char* found = btf__name_by_offset(data_, offset);
  return found != nullptr ? found : "";
}

uint32_t Btf::find_own(const std::string& name, uint32_t kind) {
  const auto [known, is_new] = ids_.try_emplace({name, kind}, 0);
  if (!is_new || name == "void") return known->second;
  if (!base_)
    return known->second =
               static_cast<uint32_t>(std::max(0, btf__find_by_name_kind(data_, name.c_str(), kind)));
  for (uint32_t id = first_own_id(); id < btf__type_cnt(data_); id++)
    if (btf_kind(&entry(id)) == kind && text(entry(id).name_off) == name) return known->second = id;
  return 0;
}

Prototype Btf::prototype(uint32_t id, uint32_t signature) {
  const btf_type& described = entry(signature);
  Prototype found{.id = id, .result = type(described.type)};
  for (const btf_param& parameter : std::span(btf_params(&described), btf_vlen(&described)))
    if (parameter.type != 0) found.parameters.push_back({text(parameter.name_off), type(parameter.type)});
  return found;
}

std::optional<Prototype> Btf::function(const std::string& name) {
  const uint32_t id = find_own(name, BTF_KIND_FUNC);
  if (id == 0) return std::nullopt;
  return prototype(id, entry(id).type);
}

// The functions that the kernel makes for a tracepoint name its arguments; its typedef has only their types.
std::optional<Prototype> Btf::tracepoint(const std::string& name) {
  std::optional<Prototype> found;
  for (const char* prefix : {"__probestub_", "__traceiter_", "__bpf_trace_"})
    if (!found) found = function(prefix + name);
  if (const uint32_t id = found ? 0 : find_own("btf_trace_" + name, BTF_KIND_TYPEDEF); id != 0)
    found = prototype(id, entry(entry(id).type).type);
  if (!found || found->parameters.empty()) return std::nullopt;
  found->parameters.erase(found->parameters.begin());
  return found;
}

TypeRef Btf::find_type(std::string_view name) {
  for (const auto& [tag, kind] : kTags) {
    const uint32_t id = name.starts_with(tag) ? find_own(std::string(name.substr(tag.size())), kind) : 0;
    if (id != 0) return type(id);
  }
  return base_ ? base_->find_type(name) : nullptr;
}

std::optional<Variable> Btf::find_enumerator(const std::string& name) {
  const auto [known, is_new] = enumerators_.try_emplace(name);
  if (is_new) known->second = search_enumerations(name);
  return known->second || !base_ ? known->second : base_->find_enumerator(name);
}

std::optional<Variable> Btf::search_enumerations(const std::string& name) {
  const uint32_t end = btf__type_cnt(data_);
  for (uint32_t id = first_own_id(); id < end; id++) {
    const btf_type& described = entry(id);
    if (!btf_is_any_enum(&described)) continue;
    for (size_t index = 0; index < btf_vlen(&described); index++) {
      if (btf__name_by_offset(data_, enumerator_name(described, index)) != name) continue;
      const TermRef value = terms::constant(static_cast<uint64_t>(enumerator_value(described, index)));
      return Variable{name, type(id), in_value(value, 8 * type(id)->size)};
    }
  }
  return std::nullopt;
}

// The kernel has checked that no type holds itself.
TypeRef Btf::type(uint32_t id) {
  if (id == 0) return trace::void_type();
  if (id < first_own_id()) return base_->type(id);
  if (const auto known = types_.find(id); known != types_.end()) return known->second;
  Type converted = convert(id);
  converted.name = spell(id, "");
  return types_[id] = std::make_shared<const Type>(std::move(converted));
}

Type Btf::convert(uint32_t id) {
  const btf_type& described = entry(id);
  if (btf_is_mod(&described) || btf_is_typedef(&described)) return *type(described.type);
  switch (btf_kind(&described)) {
    case BTF_KIND_INT:
      return integer(described);
    case BTF_KIND_FLOAT:
      return *trace::floating_type(described.size);
    case BTF_KIND_PTR:
      return {.kind = TypeKind::pointer,
              .size = 8,
              .pointee = [self = weak_from_this(), target = described.type] {
                const std::shared_ptr<Btf> alive = self.lock();
                return alive ? alive->type(target) : trace::void_type();
              }};
    case BTF_KIND_ARRAY:
      return *trace::array_of(type(btf_array(&described)->type), btf_array(&described)->nelems);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
      return aggregate(described);
    case BTF_KIND_ENUM:
    case BTF_KIND_ENUM64:
      return enumeration(described);
    case BTF_KIND_FUNC_PROTO:
      return {.kind = TypeKind::function, .size = 1};
    default:
      return {.kind = TypeKind::structure, .is_incomplete = true};
  }
}

Type Btf::aggregate(const btf_type& described) {
  Type converted{.kind = btf_is_union(&described) ? TypeKind::union_type : TypeKind::structure,
                 .size = described.size};
  for (uint32_t index = 0; index < btf_vlen(&described); index++) {
    const btf_member& member = btf_members(&described)[index];
    converted.members.push_back({text(member.name_off), type(member.type),
                                 btf_member_bit_offset(&described, index),
                                 btf_member_bitfield_size(&described, index)});
  }
  return converted;
}

Type Btf::enumeration(const btf_type& described) const {
  Type converted{.kind = TypeKind::enumeration, .size = described.size, .is_signed = btf_kflag(&described)};
  for (size_t index = 0; index < btf_vlen(&described); index++)
    converted.enumerators.push_back(
        {text(enumerator_name(described, index)), enumerator_value(described, index)});
  return converted;
}

// C writes a type inside out: each step wraps the declarator so far.
std::string Btf::spell(uint32_t id, const std::string& declarator) const {
  const btf_type& described = entry(id);
  const std::string name = described.name_off != 0 ? text(described.name_off) : "{...}";
  switch (btf_kind(&described)) {
    case BTF_KIND_UNKN:
      return join("void", declarator);
    case BTF_KIND_PTR: {
      const bool binds_tighter =
          btf_is_array(&entry(described.type)) || btf_is_func_proto(&entry(described.type));
      return spell(described.type, binds_tighter ? "(*" + declarator + ")" : "*" + declarator);
    }
    case BTF_KIND_CONST:
      if (btf_is_ptr(&entry(described.type))) return spell(described.type, join("const", declarator));
      return join("const", spell(described.type, declarator));
    case BTF_KIND_VOLATILE:
    case BTF_KIND_RESTRICT:
    case BTF_KIND_TYPE_TAG:
      return spell(described.type, declarator);
    case BTF_KIND_ARRAY:
      return spell(btf_array(&described)->type,
                   declarator + "[" + std::to_string(btf_array(&described)->nelems) + "]");
    case BTF_KIND_FUNC_PROTO:
      return spell(described.type, declarator + "()");
    case BTF_KIND_FWD:
      return join(join(btf_kflag(&described) ? "union" : "struct", name), declarator);
    default:
      for (const auto& [tag, kind] : kTags)
        if (kind == btf_kind(&described)) return join(std::string(tag) + name, declarator);
      return join(name, declarator);
  }
}

}  // namespace weft::symbols
