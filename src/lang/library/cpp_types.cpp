// The standard library's types, in libstdc++ and in libc++. Where they have a description each, the first is
// libstdc++'s.
#include <map>

#include "lang/library/containers.h"
#include "lang/library/object.h"

namespace weft::lang::library {
namespace {

constexpr uint64_t kNanosecondsPerSecond = 1'000'000'000;

Shape narrow_text(const Object& start, const Object& length) {
  start.require(start.pointee()->size == 1);
  return Text{start.number(), length.number(), true};
}

Shape gnu_vector(const Object& it) {
  Container vector = between(it["_M_start"].number(), it["_M_finish"].number(), it["_M_start"].pointee());
  vector.is_sound = node::both(
      vector.is_sound,
      at_most(vector.start + vector.size * it["_M_start"].pointee()->size, it["_M_end_of_storage"].number()));
  return vector;
}

Shape gnu_bits(const Object& it) {
  const NodeRef start = it["_M_start._M_p"].number();
  return bits(start, (it["_M_finish._M_p"].number() - start) * 8 + it["_M_finish._M_offset"].number());
}

Shape llvm_vector(const Object& it) {
  if (it.argument_text(0) == "bool") return bits(it["__begin_"].number(), it["__size_"].number());
  return between(it["__begin_"].number(), it["__end_"].number(), it["__begin_"].pointee());
}

Shape std_array(const Object& it) {
  const uint64_t count = std::strtoull(it.argument_text(1).c_str(), nullptr, 0);
  if (count == 0) return Tuple{};
  const Value array = it["_M_elems|__elems_"].value();
  const trace::TypeRef element = array.type->element ? array.type->element : long_type();
  it.require(array.type->count == count);
  if (const NodeRef start = address_of(array)) return contiguous(start, node::constant(count), element);
  Tuple in_registers;
  for (uint64_t index = 0; index < std::min<uint64_t>(count, 1024); index++)
    in_registers.parts.push_back(value_within(array, index * element->size * 8, element));
  return in_registers;
}

Shape std_span(const Object& it) {
  constexpr std::string_view kSize = "_M_extent_value|__size_|__size";
  const Object start = it["_M_ptr|__data_|__data"];
  const uint64_t extent = std::strtoull(it.argument_text(1).c_str(), nullptr, 0);
  const bool is_dynamic = it.type()->size > sizeof(void*);
  Container span =
      contiguous(start.number(), is_dynamic ? it[kSize].number() : node::constant(extent), start.pointee());
  span.is_view = true;
  return span;
}

Shape gnu_deque(const Object& it) {
  const trace::TypeRef element = it["_M_start._M_cur"].pointee();
  const uint64_t size = std::max<uint64_t>(element->size, 1);
  const uint64_t per_block = std::max<uint64_t>(512 / size, 1);
  const auto place_of = [&](const Object& end) {
    return (end["_M_cur"].number() - end["_M_first"].number()) / size;
  };
  const NodeRef blocks = it["_M_start._M_node"].number();
  const NodeRef skipped = place_of(it["_M_start"]);
  const NodeRef whole_blocks = (it["_M_finish._M_node"].number() - blocks) / 8;
  return in_blocks(blocks, per_block, skipped, whole_blocks * per_block + place_of(it["_M_finish"]) - skipped,
                   element);
}

Shape llvm_deque(const Object& it) {
  const trace::TypeRef element = it.argument(0);
  const uint64_t per_block = element->size < 256 ? 4096 / std::max<uint64_t>(element->size, 1) : 16;
  return in_blocks(it["__map_.__begin_"].number(), per_block, it["__start_"].number(),
                   it["__size_.__value_|__size_"].number(), element);
}

Shape std_list(const Object& it) {
  const Object head = it["_M_node|__end_"];
  const Object next = head["_M_next|__next_"];
  const Object size = it["_M_size|__size_alloc_.__value_|__size_"];
  Container list = linked(next.number(), head.address(), next.offset() - head.offset(), size.number(),
                          {.value = it.argument(0), .links_size = 2 * sizeof(void*)});
  list.last = head["_M_prev|__prev_"].number();
  return list;
}

bool is_map(const Object& it) { return template_name(*it.type()).ends_with("map"); }

Payload entries_of(const Object& it, uint64_t links_size) {
  return {it.argument(0), is_map(it) ? it.argument(1) : nullptr, links_size};
}

// Of those that follow the key and the value.
std::string policy_of(const Object& it, size_t position) {
  return it.argument_text(position + (is_map(it) ? 2 : 1));
}

// Of equal keys, a look-up gives the first, which only a scan finds.
KeyOrder order_of(const Object& it) {
  const std::string order = template_name(*it.type()).starts_with("std::multi") ? "" : policy_of(it, 0);
  return order.starts_with("std::less<")      ? KeyOrder::rising
         : order.starts_with("std::greater<") ? KeyOrder::falling
                                              : KeyOrder::unknown;
}

Shape gnu_tree(const Object& it) {
  const Object root = it["_M_header._M_parent"];
  const Object node = root.target();
  return binary_tree(root.number(),
                     {node["_M_left"].offset(), node["_M_right"].offset(), node["_M_parent"].offset()},
                     it["_M_node_count"].number(), entries_of(it, node.type()->size), order_of(it));
}

// A node's value begins in the padding after its colour.
Shape llvm_tree(const Object& it) {
  const Object root = it["__pair1_.__left_|__end_node_.__left_"];
  const Object node = root.target();
  return binary_tree(root.number(),
                     {node["__left_"].offset(), node["__right_"].offset(), node["__parent_"].offset()},
                     it["__pair3_.__value_|__size_"].number(),
                     entries_of(it, node["__is_black_"].offset() + 1), order_of(it));
}

bool has_default_hash(const Object& it) {
  return policy_of(it, 0).starts_with("std::hash<") && policy_of(it, 1).starts_with("std::equal_to<");
}

// An integer is its own hash. That of a string is kept after the node's value, and is what weft's own library
// computes.
Shape gnu_table(const Object& it) {
  const Payload payload = entries_of(it, sizeof(void*));
  Container table = linked(it["_M_before_begin._M_nxt"].number(), node::constant(0), 0,
                           it["_M_element_count"].number(), payload);
  if (!has_default_hash(it)) return table;
  table.find = [list = table, start = it["_M_buckets"].number(), count = it["_M_bucket_count"].number(),
                payload](const Key& key) -> NodeRef {
    if (const NodeRef number = key.integer())
      return find_in_buckets(list,
                             {start, count, [&](const NodeRef& node) { return read_scalar(list.key(node)); }},
                             number, key);
    if (!key.literal() || payload.key->text == trace::Type::Text::none) return nullptr;
    const auto kept_hash = [&](const NodeRef& node) { return word_at(node + round_up(payload.end(), 8)); };
    return find_in_buckets(list, {start, count, kept_hash},
                           node::constant(std::hash<std::string>()(*key.literal())), key);
  };
  return table;
}

// A node has its link, and then its hash.
Shape llvm_table(const Object& it) {
  Container table = linked(it["__p1_.__next_|__first_node_.__next_"].number(), node::constant(0), 0,
                           it["__p2_.__value_|__table_.__size_"].number(), entries_of(it, 2 * sizeof(void*)));
  if (!has_default_hash(it)) return table;
  const Object array = it["__bucket_list_"];
  const Buckets buckets{array["__ptr_.__value_|__ptr_"].number(), array["__data_.__value_|__size_"].number(),
                        [](const NodeRef& node) { return word_at(node + sizeof(void*)); }};
  table.find = [list = table, buckets](const Key& key) {
    return key.integer() ? find_in_buckets(list, buckets, key.integer(), key) : nullptr;
  };
  return table;
}

// Each part is in a base class whose first template argument is its place.
void find_tuple_parts(const Object& it, std::map<uint64_t, Value>& parts) {
  const std::string name = template_name(*it.type());
  const bool is_leaf = name == "std::_Head_base" || name == "std::__tuple_leaf";
  for (const trace::Member& member : it.type()->members) {
    const Object inner = it.part(value_within(it.value(), member.bit_offset, member.type));
    if (is_leaf) {
      parts.emplace(std::strtoull(it.argument_text(0).c_str(), nullptr, 0), inner.value());
    } else {
      it.require(!member.type->is_incomplete);
      find_tuple_parts(inner, parts);
    }
  }
}

Shape std_tuple(const Object& it) {
  std::map<uint64_t, Value> parts;
  find_tuple_parts(it, parts);
  it.require(it.argument_text(parts.size()).empty());
  Tuple tuple;
  for (auto& [place, part] : parts) tuple.parts.push_back(std::move(part));
  return tuple;
}

Shape std_optional(const Object& it) {
  const NodeRef flag = it["_M_engaged|__engaged_"].number();
  return Choice{Choice::Kind::optional,
                {{"", equal(flag, node::constant(1)), it["_M_payload._M_value|__val_"].value()},
                 {"", node::is_zero(flag)}}};
}

// The alternatives are a chain of unions.
Shape std_variant(const Object& it) {
  const Scalar index{unsigned_long_type(), it["_M_index|__index"].number()};
  Choice choice{Choice::Kind::variant};
  for (Object rest = it["_M_u|__data"];
       it.matches() && !it.argument_text(choice.alternatives.size()).empty();) {
    const Object head = rest["_M_first|__head"];
    Value value =
        head.has("_M_storage") && template_name(*head.type()) == "std::__detail::__variant::_Uninitialized"
            ? value_within(head.value(), 0, head.declared_argument(0))
            : head["__value"].value();
    const bool is_nothing = template_name(*value.type) == "std::monostate";
    choice.alternatives.push_back({"", equal(index.node, node::constant(choice.alternatives.size())),
                                   is_nothing ? std::nullopt : std::optional(std::move(value))});
    rest = rest["_M_rest|__tail"];
  }
  // After an exception it may hold none.
  const uint64_t none = (uint64_t{1} << std::min<uint64_t>(8 * it["_M_index|__index"].type()->size, 32)) - 1;
  choice.alternatives.push_back({"", equal(index.node, node::constant(none))});
  return choice;
}

Shape gnu_unique_ptr(const Object& it) {
  std::map<uint64_t, Value> parts;
  find_tuple_parts(it["_M_t._M_t"], parts);
  it.require(parts.contains(0));
  return StandIn{it.matches() ? parts.at(0) : it.value()};
}

// As lock() gives it. The count follows the vtable pointer of a class that a program often only declares.
Shape std_weak_ptr(const Object& it) {
  const Object pointer = it["_M_ptr|__ptr_"];
  const NodeRef shared = it["_M_pi|__cntrl_"].number();
  const NodeRef owners = it.has("_M_pi") ? node::load(shared + 8, 4) : word_at(shared + 8) + 1;
  return StandIn{computed_value(pointer.type(), node::both(node::both(shared, owners), pointer.number()))};
}

Shape std_duration(const Object& it) {
  const std::string ratio = it.argument_text(1);
  const uint64_t numerator = std::strtoull(ratio.c_str() + ratio.find('<') + 1, nullptr, 10);
  const uint64_t denominator = std::strtoull(ratio.c_str() + ratio.find(',') + 1, nullptr, 10);
  const Object ticks = it["__r|__rep_"];
  it.require(numerator != 0 && numerator <= UINT32_MAX && denominator != 0 &&
             numerator * kNanosecondsPerSecond % denominator == 0);
  const Scalar count{ticks.type(), ticks.number()};
  if (!it.matches()) return {};
  return StandIn{duration_of(count, numerator * kNanosecondsPerSecond / denominator), ticks.value()};
}

Shape std_time_point(const Object& it) {
  const Value since_epoch = plain(it["__d|__d_"].value());
  it.require(since_epoch.is_duration);
  return StandIn{computed_value(long_type(), it.part(since_epoch).number())};
}

Shape stand_in(const Object& member) { return StandIn{member.value()}; }

// Not that of a shared_ptr, which has a lock in one of its words.
Shape std_atomic(const Object& it) {
  const Object value = it["_M_i|_M_fp|_M_b._M_p|__a_value"];
  it.require(it.argument_text(0).find("_ptr<") == std::string::npos);
  return stand_in(value);
}

constexpr std::string_view kTrees = "std::map,std::multimap,std::set,std::multiset";
constexpr std::string_view kTables =
    "std::unordered_map,std::unordered_multimap,std::unordered_set,std::unordered_multiset";

constexpr Description kCppDescriptions[] = {
    {"std::basic_string", [](const Object& it) { return narrow_text(it["_M_p"], it["_M_string_length"]); }},
    {"std::basic_string_view",
     [](const Object& it) { return narrow_text(it["_M_str|__data_|__data"], it["_M_len|__size_|__size"]); }},
    {"std::filesystem::path", [](const Object& it) { return stand_in(it["_M_pathname|__pn_"]); }},
    {"std::vector", gnu_vector},
    {"std::vector", gnu_bits},
    {"std::vector", llvm_vector},
    {"std::array", std_array},
    {"std::span", std_span},
    {"std::deque", gnu_deque},
    {"std::deque", llvm_deque},
    {"std::list", std_list},
    {"std::queue,std::stack,std::priority_queue", [](const Object& it) { return stand_in(it["c"]); }},
    {kTrees, gnu_tree},
    {kTrees, llvm_tree},
    {kTables, gnu_table},
    {kTables, llvm_table},
    {"std::pair",
     [](const Object& it) -> Shape {
       return Tuple{{it["first"].value(), it["second"].value()}};
     }},
    {"std::tuple", std_tuple},
    {"std::optional", std_optional},
    {"std::variant", std_variant},
    {"std::atomic", std_atomic},
    {"std::unique_ptr", gnu_unique_ptr},
    {"std::unique_ptr", [](const Object& it) { return stand_in(it["__ptr_.__value_|__ptr_"]); }},
    {"std::shared_ptr", [](const Object& it) { return stand_in(it["_M_ptr|__ptr_"]); }},
    {"std::weak_ptr", std_weak_ptr},
    {"std::chrono::duration", std_duration},
    {"std::chrono::time_point", std_time_point},
};

}  // namespace

std::span<const Description> cpp_descriptions() { return kCppDescriptions; }

}  // namespace weft::lang::library
