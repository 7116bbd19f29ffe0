// The types of Rust's standard library.
#include "lang/library/containers.h"
#include "lang/library/object.h"
#include "lang/limits.h"

namespace weft::lang::library {
namespace {

using ir::Op;

Shape rust_string(const Object& it) { return Text{it["ptr"].number(), it["len"].number(), true}; }

Shape rust_vec(const Object& it) {
  const trace::TypeRef element = it.argument(0);
  Container vec = contiguous(it["buf.ptr"].number(), it["len"].number(), element);
  if (element->size != 0) vec.is_sound = node::both(vec.is_sound, at_most(vec.size, it["buf.cap"].number()));
  return vec;
}

Shape rust_slice(const Object& it) {
  const std::string& name = it.type()->class_name;
  const std::string target =
      name.starts_with('&') ? name.substr(name.starts_with("&mut ") ? 5 : 1) : it.argument_text(0);
  const bool is_text = target == "str" || target == "std::path::Path" || target == "std::ffi::os_str::OsStr";
  it.require(is_text || target.starts_with('['));
  if (is_text) return Text{it["data_ptr"].number(), it["length"].number(), true};
  Container slice = contiguous(it["data_ptr"].number(), it["length"].number(), it["data_ptr"].pointee());
  slice.is_view = name.starts_with("&[");
  return slice;
}

// Before Rust 1.67 it kept both ends, and its capacity was a power of two.
Shape rust_deque(const Object& it) {
  const trace::TypeRef element = it.argument(0);
  const NodeRef start = it["buf.ptr"].number();
  const NodeRef capacity = element->size != 0 ? it["buf.cap"].number() : node::constant(uint64_t{1} << 63);
  const NodeRef first = it["tail|head"].number();
  const NodeRef size = it.has("tail") ? node::binary(Op::bit_and, it["head"].number() - first, capacity - 1)
                                      : it["len"].number();
  Container deque = indexed(size, [=](const NodeRef& index) {
    const NodeRef place = first + index;
    return value_in_memory(
        element, start + node::select(below(place, capacity), place, place - capacity) * element->size);
  });
  deque.is_sound = at_most(size, capacity);
  return deque;
}

// A control byte for each slot has its top bit set if that is free. The slots lie before them, last first.
Shape swiss_table(const Object& it) {
  constexpr uint64_t kTopBits = 0x8080'8080'8080'8080;
  const Object table = it["table"];
  const trace::TypeRef entry = table.argument(0);
  const NodeRef control = table["ctrl"].number();
  const NodeRef mask = table["bucket_mask"].number();
  const auto is_end = [=](const NodeRef& slot) { return below(mask, slot); };
  const auto used_from = [=](const NodeRef& from) {
    return node::search(
        from,
        [&](const NodeRef& slot) {
          return node::either(is_end(slot), below(node::load(control + slot, 1), node::constant(0x80)));
        },
        [&](const NodeRef& slot) {
          const NodeRef are_free =
              equal(node::binary(Op::bit_and, word_at(control + slot), kTopBits), node::constant(kTopBits));
          return slot + are_free * 7 + 1;
        },
        kMaxScanRounds / 4);
  };
  const auto part = [&](std::string_view name) -> ValueAt {
    const Object member = it.part(value_in_memory(entry, node::constant(0)))[name];
    return [=, type = member.type(), offset = member.offset()](const NodeRef& slot) {
      return value_in_memory(type, control - (slot + 1) * entry->size + offset);
    };
  };
  const bool is_set = template_name(*it.type()).ends_with("Set");
  const NodeRef size = table["items"].number();
  return Container{.kind = is_set ? Container::Kind::set : Container::Kind::map,
                   .size = size,
                   .first = used_from(node::constant(0)),
                   .next = [=](const NodeRef& slot) { return used_from(slot + 1); },
                   .is_end = is_end,
                   .element = part(is_set ? "__0" : "__1"),
                   .key = part("__0"),
                   .is_sound = node::both(at_most(size, mask + 1),
                                          node::is_zero(node::binary(Op::bit_and, mask, mask + 1)))};
}

// A cursor has a node's address, above that an index in the node, and at the top the node's height.
struct BTree {
  static constexpr uint64_t kOneIndex = uint64_t{1} << 48;
  static constexpr uint64_t kOneLevel = uint64_t{1} << 56;

  uint64_t length_offset, parent_offset, parent_index_offset;
  uint64_t edges_offset;  // an inner node is a leaf, and then these

  static NodeRef node_of(const NodeRef& cursor) { return cursor % kOneIndex; }
  static NodeRef index_of(const NodeRef& cursor) { return cursor / kOneIndex % 256; }
  static NodeRef height_of(const NodeRef& cursor) { return cursor / kOneLevel; }
  static NodeRef is_end(const NodeRef& cursor) { return node::is_zero(node_of(cursor)); }

  [[nodiscard]] NodeRef has_entry(const NodeRef& cursor) const {
    return below(index_of(cursor), node::load(node_of(cursor) + length_offset, 2));
  }
  // The first place of the child before the entry.
  [[nodiscard]] NodeRef down(const NodeRef& cursor) const {
    return word_at(node_of(cursor) + index_of(cursor) * 8 + edges_offset) +
           (height_of(cursor) - 1) * kOneLevel;
  }
  [[nodiscard]] NodeRef up(const NodeRef& cursor) const {
    const NodeRef node = node_of(cursor);
    return word_at(node + parent_offset) + node::load(node + parent_index_offset, 1) * kOneIndex +
           (height_of(cursor) + 1) * kOneLevel;
  }
  // The first entry that does not come before the child at that place.
  [[nodiscard]] NodeRef entry_from(const NodeRef& place) const {
    const NodeRef in_leaf = node::search(
        place,
        [](const NodeRef& cursor) { return node::either(is_end(cursor), node::is_zero(height_of(cursor))); },
        [&](const NodeRef& cursor) { return down(cursor); }, kMaxTreeRounds);
    return node::search(
        in_leaf, [&](const NodeRef& cursor) { return node::either(is_end(cursor), has_entry(cursor)); },
        [&](const NodeRef& cursor) { return up(cursor); }, kMaxTreeRounds);
  }
};

Shape rust_btree(const Object& whole) {
  const bool is_set = template_name(*whole.type()).ends_with("Set");
  const Object it = is_set ? whole["map"] : whole;
  const Object leaf = it["root.node"].target();
  const BTree tree{leaf["len"].offset(), leaf["parent"].offset(), leaf["parent_idx"].offset(),
                   round_up(leaf.type()->size, 8)};
  const auto part = [&](std::string_view array, const trace::TypeRef& type) -> ValueAt {
    return [=, offset = leaf[array].offset()](const NodeRef& cursor) {
      return value_in_memory(type, BTree::node_of(cursor) + BTree::index_of(cursor) * type->size + offset);
    };
  };
  const NodeRef size = it["length"].number();
  const NodeRef root =
      node::both(size, it["root.node"].number() + it["root.height"].number() * BTree::kOneLevel);
  Container map{.kind = is_set ? Container::Kind::set : Container::Kind::map,
                .size = size,
                .first = tree.entry_from(root),
                .next = [=](const NodeRef& cursor) { return tree.entry_from(cursor + BTree::kOneIndex); },
                .is_end = BTree::is_end,
                .element = is_set ? part("keys", it.argument(0)) : part("vals", it.argument(1)),
                .key = part("keys", it.argument(0)),
                .is_linked = true};
  map.find = [=, key_at = map.key](const Key& key) -> NodeRef {
    if (!key.has_natural_order()) return nullptr;
    const auto is_done = [&](const NodeRef& cursor) {
      return node::either(BTree::is_end(cursor),
                          node::both(tree.has_entry(cursor), key.equals(key_at(cursor))));
    };
    const auto next = [&](const NodeRef& cursor) {
      return node::select(node::both(tree.has_entry(cursor), key.follows(key_at(cursor))),
                          cursor + BTree::kOneIndex, node::both(BTree::height_of(cursor), tree.down(cursor)));
    };
    return node::search(root, is_done, next, kMaxTreeRounds, key.invariant());
  };
  return map;
}

// The value follows the two counts.
Shape rust_shared(const Object& it) {
  const Object pointer = it["ptr"].core();
  const bool is_unsized = pointer.has("length");
  const Object address = is_unsized ? pointer["data_ptr"] : pointer;
  if (is_unsized && it.argument_text(0) == "str")
    return Text{address.number() + 2 * sizeof(size_t), pointer["length"].number(), true};
  const Object value = address.target()[template_name(*it.type()).ends_with("Arc") ? "data" : "value"];
  const NodeRef start = address.number() + value.offset();
  if (!is_unsized) return StandIn{computed_value(rust_reference_to(value.type()), start)};
  it.require(it.argument_text(0).starts_with('[') && value.offset() >= 2 * sizeof(size_t));
  return contiguous(start, pointer["length"].number(), value.type());
}

Shape rust_tuple(const Object& it) {
  Tuple tuple;
  for (const trace::Member& member : it.type()->members) {
    it.require(member.name == "__" + std::to_string(tuple.parts.size()));
    tuple.parts.push_back(value_within(it.value(), member.bit_offset, member.type));
  }
  return tuple;
}

Shape rust_duration(const Object& it) {
  constexpr uint64_t kSecond = 1'000'000'000;
  const NodeRef seconds = it["secs"].number();
  const NodeRef sum =
      node::only_if(below(seconds, node::constant(INT64_MAX / kSecond)),
                    seconds * kSecond + it["nanos"].number(), trace::ValueStatus::out_of_range);
  return StandIn{duration_of({unsigned_long_type(), sum}, 1)};
}

// An AtomicBool keeps a byte.
Shape rust_atomic(const Object& it) {
  const bool is_flag = it.type()->class_name.ends_with("Bool") || it.argument_text(0) == "bool";
  return StandIn{is_flag ? computed_value(trace::bool_type(), it.number())
                         : computed_value(it.core().type(), it.number())};
}

constexpr Description kRustDescriptions[] = {
    {"alloc::string::String,std::path::PathBuf,std::ffi::os_str::OsString", rust_string},
    {"alloc::vec::Vec", rust_vec},
    {"&*,alloc::boxed::Box", rust_slice},
    {"alloc::collections::vec_deque::VecDeque", rust_deque},
    {"std::collections::hash::map::HashMap,std::collections::hash::set::HashSet,hashbrown::map::HashMap,"
     "hashbrown::set::HashSet",
     swiss_table},
    {"alloc::collections::btree::map::BTreeMap,alloc::collections::btree::set::BTreeSet", rust_btree},
    {"alloc::rc::Rc,alloc::sync::Arc", rust_shared},
    {"core::cell::Cell,core::cell::RefCell,core::cell::UnsafeCell,core::mem::manually_drop::ManuallyDrop",
     [](const Object& it) -> Shape { return StandIn{it["value"].value()}; }},
    {"std::sync::mutex::Mutex,std::sync::rwlock::RwLock,std::sync::poison::mutex::Mutex,std::sync::poison::"
     "rwlock::RwLock",
     [](const Object& it) -> Shape { return StandIn{it["data"].value()}; }},
    {"core::pin::Pin", [](const Object& it) -> Shape { return StandIn{it["__pointer|pointer"].value()}; }},
    {"core::num::nonzero::NonZero*,core::sync::atomic::Atomic*", rust_atomic},
    {"core::time::Duration", rust_duration},
    {"(*", rust_tuple},
};

}  // namespace

std::span<const Description> rust_descriptions() { return kRustDescriptions; }

trace::TypeRef rust_reference_to(const trace::TypeRef& type) {
  trace::Type reference = *trace::pointer_to(type);
  reference.name = "&" + type->name;
  return std::make_shared<const trace::Type>(std::move(reference));
}

bool is_rust_pointer(const trace::Type& type) {
  const std::string& name = type.name;
  return type.kind == trace::TypeKind::pointer &&
         (name.starts_with('&') || name.starts_with('*') || name.starts_with("alloc::boxed::Box<"));
}

}  // namespace weft::lang::library
