#include "lang/text_writer.h"

#include "lang/limits.h"

namespace weft::lang {

using ir::Condition;
using ir::Op;
using ir::Operand;

class TextWriter {
 public:
  explicit TextWriter(IrBuilder& builder) : builder_(builder) {}

  Operand write_words(std::span<const NodeRef> words) {
    std::vector<Operand> operands;
    for (const NodeRef& word : words) operands.push_back(builder_.value(word));
    buffer_ = builder_.take_buffer();
    for (size_t index = 0; index < operands.size(); index++)
      put(operands[index], Operand::constant(8 * index), 8);
    return address();
  }

  Operand write_folded(const Text& text) {
    text_ = builder_.hold(builder_.value(text.address));
    if (text.length) bound_ = builder_.hold(builder_.value(text.length));
    buffer_ = builder_.take_buffer();
    for (NodeRef* variable : {&place_, &previous_, &length_}) *variable = new_variable(node::constant(0));
    name_end_ = new_variable(node::constant(UINT64_MAX));
    const ir::Label done = builder_.new_label();
    builder_.run_loop(kMaxHeldText + 1, [&] {
      const NodeRef letter = new_variable(peek(0));
      const NodeRef is_over =
          text.exact_length ? node::is_zero(below(place_, bound_)) : node::is_zero(letter);
      jump_if(is_over, done);
      fold_next(letter);
      put(builder_.value(previous_), builder_.value(length_), 1);
      set(length_, plus(length_, 1));
    });
    builder_.define(done);
    put(builder_.value(length_), Operand::constant(0), 8, -8);
    return address();
  }

 private:
  static NodeRef plus(const NodeRef& number, uint64_t more) { return node::binary(Op::add, number, more); }
  static NodeRef below(const NodeRef& a, const NodeRef& b) {
    return node::compare(Condition::less_unsigned, a, b);
  }
  static NodeRef is(const NodeRef& letter, char wanted) {
    return node::compare(Condition::equal, letter, node::constant(static_cast<uint8_t>(wanted)));
  }
  static NodeRef is_from(const NodeRef& letter, char first, uint64_t count) {
    return below(node::binary(Op::subtract, letter, static_cast<uint8_t>(first)), node::constant(count));
  }
  static NodeRef is_any(const NodeRef& letter, std::string_view letters) {
    return letters.size() == 1 ? is(letter, letters[0])
                               : node::either(is(letter, letters[0]), is_any(letter, letters.substr(1)));
  }
  static NodeRef lower(const NodeRef& letter) { return node::binary(Op::bit_or, letter, 0x20); }
  static NodeRef is_digit(const NodeRef& letter) { return is_from(letter, '0', 10); }
  static NodeRef is_hex_digit(const NodeRef& letter) {
    return node::either(is_digit(letter), is_from(lower(letter), 'a', 6));
  }
  static NodeRef is_in_name(const NodeRef& letter) {
    return node::either(node::either(is_from(lower(letter), 'a', 26), is_digit(letter)),
                        node::either(is_any(letter, "_$"), below(node::constant(0x7f), letter)));
  }

  // 0 past the end.
  [[nodiscard]] NodeRef byte_at(const NodeRef& place) const {
    const NodeRef byte = node::load(node::binary(Op::add, text_, place), 1);
    return bound_ ? node::select(below(place, bound_), byte, node::constant(0)) : byte;
  }
  [[nodiscard]] NodeRef peek(uint64_t ahead) const { return byte_at(plus(place_, ahead)); }

  // The first place from `first` on that is not part of what began before it. `step` gives 0 there.
  [[nodiscard]] NodeRef end_of(const NodeRef& first,
                               const std::function<NodeRef(const NodeRef&)>& step) const {
    NodeRef length;
    const auto is_done = [&](const NodeRef& place) {
      return node::is_zero(length ? length : length = step(place));
    };
    const auto next = [&](const NodeRef& place) {
      return node::binary(Op::add, place, length ? length : length = step(place));
    };
    return node::search(first, is_done, next, kMaxScanRounds);
  }

  [[nodiscard]] NodeRef end_of_decimal() const {
    return end_of(plus(place_, 1), [&](const NodeRef& place) {
      const NodeRef letter = byte_at(place);
      const NodeRef next = byte_at(plus(place, 1));
      const NodeRef is_exponent = is(lower(letter), 'e');
      const NodeRef has_sign =
          node::both(is_exponent, node::both(is_any(next, "+-"), is_digit(byte_at(plus(place, 2)))));
      const NodeRef goes_on = node::either(
          is_digit(letter), node::both(node::either(is(letter, '.'), is_exponent), is_digit(next)));
      return node::select(goes_on, node::constant(1),
                          node::select(has_sign, node::constant(2), node::constant(0)));
    });
  }

  // Where its closing quote is. Two quotes stand for one, and so does a backslash before a double one.
  [[nodiscard]] NodeRef end_of_quoted(const NodeRef& quote) const {
    return end_of(plus(place_, 1), [&](const NodeRef& place) {
      const NodeRef letter = byte_at(place);
      const NodeRef next = byte_at(plus(place, 1));
      const auto is_quote = [&](const NodeRef& it) { return node::compare(Condition::equal, it, quote); };
      const NodeRef is_escape =
          node::both(node::both(is(letter, '\\'), is(quote, '"')), node::is_nonzero(next));
      return node::select(is_quote(letter),
                          node::select(is_quote(next), node::constant(2), node::constant(0)),
                          node::select(is_escape, node::constant(2), node::is_nonzero(letter)));
    });
  }

  // Moves past the letter, or past all of the literal that it begins, and makes `previous_` what stands for
  // that.
  void fold_next(const NodeRef& letter) {
    const ir::Label plain = builder_.new_label();
    const ir::Label number = builder_.new_label();
    const ir::Label literal = builder_.new_label();
    const ir::Label done = builder_.new_label();
    jump_if(node::either(below(node::constant('9'), letter), is(letter, ' ')), plain);
    jump_if(node::both(is_digit(letter), node::is_zero(is_in_name(previous_))), number);
    const NodeRef follows_operand = node::either(is_in_name(previous_), is_any(previous_, ")]?"));
    const ir::Label no_sign = builder_.new_label();
    jump_if(node::is_zero(
                node::both(node::both(is(letter, '-'), is_digit(peek(1))), node::is_zero(follows_operand))),
            no_sign);
    set(place_, plus(place_, 1));
    builder_.jump(number);

    builder_.define(no_sign);
    jump_if(node::is_zero(is_any(letter, "'\"")), plain);
    jump_if(node::compare(Condition::equal, place_, name_end_), plain);
    const NodeRef closing = new_variable(end_of_quoted(letter));
    const NodeRef end = new_variable(node::binary(Op::add, closing, node::is_nonzero(byte_at(closing))));
    // As in "users"."id".
    const ir::Label is_literal = builder_.new_label();
    jump_if(
        node::is_zero(node::both(is(letter, '"'), node::either(is(previous_, '.'), is(byte_at(end), '.')))),
        is_literal);
    set(name_end_, closing);
    builder_.jump(plain);
    builder_.define(is_literal);
    set(place_, end);
    builder_.jump(literal);

    builder_.define(number);
    const NodeRef is_hex =
        node::both(is(peek(0), '0'), node::both(is(lower(peek(1)), 'x'), is_hex_digit(peek(2))));
    const NodeRef end_of_hex =
        end_of(plus(place_, 2), [&](const NodeRef& place) { return is_hex_digit(byte_at(place)); });
    set(place_, node::select(is_hex, end_of_hex, end_of_decimal()));
    builder_.define(literal);
    set(previous_, node::constant('?'));
    builder_.jump(done);

    builder_.define(plain);
    set(previous_, letter);
    set(place_, plus(place_, 1));
    builder_.define(done);
  }

  // Variables change, so nothing that is worked out from them is remembered.
  template <typename Emit>
  auto afresh(Emit emit) {
    const size_t known = builder_.known_order_.size();
    const auto result = emit();
    builder_.forget_since(known);
    return result;
  }
  NodeRef new_variable(const NodeRef& initial) {
    return builder_.hold(builder_.variable(afresh([&] { return builder_.value(initial); })));
  }
  void set(const NodeRef& variable, const NodeRef& value) {
    builder_.assign(builder_.value(variable), afresh([&] { return builder_.value(value); }));
  }
  void jump_if(const NodeRef& condition, ir::Label target) {
    builder_.branch_on_arm(condition, true, target);
  }

  void put(Operand bits, Operand place, uint8_t width, int32_t offset = 0) {
    builder_.emit(
        {.op = Op::put_in_buffer, .a = bits, .b = place, .width = width, .offset = offset, .index = buffer_});
  }
  Operand address() { return builder_.emit_with_result({.op = Op::buffer_address, .index = buffer_}); }

  IrBuilder& builder_;
  uint32_t buffer_ = 0;
  NodeRef text_;
  NodeRef bound_;
  NodeRef place_;
  NodeRef previous_;
  NodeRef length_;
  NodeRef name_end_;  // the closing quote of a name
};

Value buffered_text(const NodeRef& address) {
  static const auto kType =
      std::make_shared<const trace::Type>(trace::Type{.kind = trace::TypeKind::structure,
                                                      .name = "string",
                                                      .size = 16,
                                                      .text = trace::Type::Text::pointer_then_length});
  return {.type = kType,
          .parts = {{64, address}, {64, node::load(node::binary(Op::subtract, address, 8), 8)}},
          .is_buffered = true};
}

std::optional<Text> text_in_memory(const Value& value) {
  if (std::optional<Text> text = text_of(value)) return text;
  const trace::Type& type = *value.type;
  if (type.kind != trace::TypeKind::array || type.element->kind != trace::TypeKind::character)
    return std::nullopt;
  const uint64_t size = std::min<uint64_t>(type.size, kMaxHeldText + 1);
  std::vector<NodeRef> words;
  for (uint64_t offset = 0; offset < size; offset += 8)
    words.push_back(
        read_bits(value, 8 * offset, static_cast<unsigned>(8 * std::min<uint64_t>(size - offset, 8))));
  const auto write = [words](IrBuilder& builder) { return TextWriter(builder).write_words(words); };
  return Text{node::written(write, words), node::constant(size)};
}

Value folded(const Text& text) {
  const auto write = [text](IrBuilder& builder) { return TextWriter(builder).write_folded(text); };
  return buffered_text(node::written(write, std::array{text.address, text.length}));
}

}  // namespace weft::lang
