#include "lang/library/key.h"

#include "lang/library/containers.h"
#include "lang/limits.h"

namespace weft::lang::library {
namespace {

using ir::Condition;
using trace::TypeKind;

// One more than the byte at that place, and 0 past the end.
NodeRef letter_of(const Text& text, const NodeRef& place) {
  const NodeRef byte = node::load(text.address + place, 1);
  const NodeRef letter = text.exact_length ? byte + 1 : node::select(byte, byte + 1, node::constant(0));
  return text.length ? node::both(below(place, text.length), letter) : letter;
}

NodeRef letter_of(const std::string& literal, const NodeRef& place) {
  const std::vector<Part> words = constant_parts(literal);
  NodeRef word = node::constant(0);
  for (size_t index = words.size(); index-- > 0;)
    word = index + 1 == words.size()
               ? words[index].node
               : node::select(below(place, node::constant(8 * index + 8)), words[index].node, word);
  const NodeRef byte = node::extend(node::binary(ir::Op::shift_right_unsigned, word, place * 8), 1, false);
  return node::both(below(place, node::constant(literal.size())), byte + 1);
}

}  // namespace

Result<Key> Key::of(const Value& wanted, const Value& stored) {
  const Value example = plain(stored);
  const TypeKind kind = example.type->kind;
  Key key;
  key.wanted_ = wanted;
  const bool is_text = wanted.literal || text_of(wanted);
  if (text_of(example) && is_text && (kind != TypeKind::pointer || compares_as_text(wanted))) {
    key.has_natural_order_ = stored.type == example.type && kind != TypeKind::pointer &&
                             !example.type->class_name.starts_with("std::path");
    return key;
  }
  if (!is_computable(*example.type) || compares_as_text(wanted) || !to_scalar(wanted))
    return error("probe.bad_lookup", {{"key", stored.type->name}, {"type", wanted.type->name}});
  key.number_ = convert(*to_scalar(wanted), example.type);
  key.has_natural_order_ =
      stored.type == example.type && kind != TypeKind::enumeration && kind != TypeKind::pointer;
  return key;
}

NodeRef Key::order_to(const Text& stored) const {
  const std::optional<Text> text = wanted_.literal ? std::nullopt : text_of(wanted_);
  const auto own = [&](const NodeRef& place) {
    return text ? letter_of(*text, place) : letter_of(*wanted_.literal, place);
  };
  const auto decides = [&](const NodeRef& place) {
    const NodeRef letter = own(place);
    return node::either(node::is_zero(letter), node::is_nonzero(letter - letter_of(stored, place)));
  };
  const NodeRef place = node::search(
      node::constant(0), decides, [](const NodeRef& at) { return at + 1; }, kMaxProbeLength,
      stored.length ? stored.address + stored.length : stored.address);
  return own(place) - letter_of(stored, place);
}

NodeRef Key::equals(const Value& stored) const {
  const Value other = plain(stored);
  if (number_)
    return node::compare(number_->is_floating() ? Condition::float_equal : Condition::equal,
                         read_scalar(other), number_->node, number_->is_floating() ? number_->width() : 8);
  if (Result<NodeRef> quick = texts_equal(other, wanted_)) return *quick;
  return node::is_zero(order_to(*text_of(other)));
}

NodeRef Key::follows(const Value& stored) const {
  if (!number_) return node::compare(Condition::less_signed, node::constant(0), order_to(*text_of(stored)));
  const Condition less = number_->is_floating()     ? Condition::float_less
                         : number_->type->is_signed ? Condition::less_signed
                                                    : Condition::less_unsigned;
  return node::compare(less, read_scalar(stored), number_->node,
                       number_->is_floating() ? number_->width() : 8);
}

}  // namespace weft::lang::library
