#include "lang/map_writer.h"

namespace weft::lang {
namespace {

using ir::Datum;
using ir::Op;
using ir::Operand;
using trace::ValueStatus;

std::vector<NodeRef> nodes_of(const MapEntry& entry) {
  std::vector<NodeRef> nodes;
  for (const MapOperand& key : entry.keys) nodes.insert(nodes.end(), {key.text.address, key.text.length});
  return nodes;
}

MapOperand cut_to_fit(MapOperand value) {
  if (value.datum != Datum::text) return value;
  const NodeRef most = node::constant(kMaxHeldText + 1);
  NodeRef& length = value.text.length;
  length =
      length ? node::select(node::compare(ir::Condition::less_unsigned, length, most), length, most) : most;
  return value;
}

}  // namespace

NodeRef value_in(const MapEntry& entry) {
  return node::written([entry](IrBuilder& builder) { return MapWriter(builder, entry).get(); },
                       nodes_of(entry));
}

NodeRef is_present(const MapEntry& entry) {
  return node::written([entry](IrBuilder& builder) { return MapWriter(builder, entry).look_up().first; },
                       nodes_of(entry));
}

MapWriter::MapWriter(IrBuilder& builder, const MapEntry& entry, ir::Label if_failed)
    : MapWriter(builder, entry) {
  builder.start_value(if_failed);
}

// All operands are worked out first, since they may read maps too.
Operand MapWriter::put_together(const MapOperand* value) {
  const ir::MapShape& map = entry_.map;
  std::vector<MapOperand> parts = entry_.keys;
  if (value != nullptr) parts.push_back(cut_to_fit(*value));
  const uint32_t buffers_before = builder_.buffers_taken_;
  std::vector<ir::Instruction> words;
  std::vector<ir::Instruction> texts;
  Operand number;
  for (size_t index = 0; index < parts.size(); index++) {
    const Text& text = parts[index].text;
    const bool is_key = index < map.keys.size();
    ir::Instruction put{.op = Op::put_entry_word,
                        .a = builder_.value(text.address),
                        .offset = static_cast<int32_t>(map.offset_of(index)),
                        .index = map.id};
    if (parts[index].datum != Datum::text) {
      is_key ? words.push_back(put) : void(number = put.a);
      continue;
    }
    put.op = Op::put_entry_text;
    if (text.length) put.b = builder_.value(text.length);
    put.exact_length = text.exact_length;
    put.size = is_key ? map.longest_key_text : kMaxHeldText + 1;
    texts.push_back(put);
  }
  if (builder_.buffers_taken_ - buffers_before > ir::kTextBuffers)
    builder_.value(node::missing(ValueStatus::unsupported));

  builder_.declare(map);
  builder_.emit({.op = Op::begin_entry, .index = map.id});
  for (const ir::Instruction& put : words) builder_.emit(put);
  for (ir::Instruction& put : texts) {
    put.label = builder_.failure(ValueStatus::bad_key);
    builder_.emit(put);
  }
  return number;
}

Operand MapWriter::get() {
  put_together();
  const uint32_t buffer = entry_.map.value == Datum::text ? builder_.take_buffer() : 0;
  return builder_.emit_with_result({.op = Op::map_get,
                                    .label = builder_.failure(ValueStatus::no_such_key),
                                    .size = buffer,
                                    .index = id()});
}

std::pair<Operand, Operand> MapWriter::look_up() {
  put_together();
  const uint32_t buffer = entry_.map.value == Datum::text ? builder_.take_buffer() : 0;
  const Operand is_there = builder_.variable(Operand::constant(0));
  const Operand number = builder_.variable(Operand::constant(0));
  const ir::Label done = builder_.new_label();
  builder_.assign(
      number, builder_.emit_with_result({.op = Op::map_get, .label = done, .size = buffer, .index = id()}));
  builder_.assign(is_there, Operand::constant(1));
  builder_.define(done);
  return {is_there, number};
}

Operand MapWriter::set(const MapOperand& value) {
  return builder_.emit_with_result({.op = Op::map_set, .a = put_together(&value), .index = id()});
}

Operand MapWriter::take() {
  put_together();
  return builder_.emit_with_result({.op = Op::map_take, .index = id()});
}

void MapWriter::add(const NodeRef& amount) {
  const MapOperand value{.text = {amount}};
  builder_.emit({.op = Op::map_add, .a = put_together(&value), .index = id()});
}

void MapWriter::update(const NodeRef& value, const NodeRef& is_there, const NodeRef& old) {
  const ir::Label if_failed = builder_.if_failed_;
  const ir::Label done = builder_.new_label();
  const MapOperand wanted{.text = {value}};
  builder_.try_again_and_again(value->cost + 4 * value_in(entry_)->cost, [&] {
    builder_.start_value(if_failed);
    const auto [found, number] = look_up();
    builder_.pin(is_there, found);
    builder_.pin(old, number);
    const Operand result = put_together(&wanted);
    const ir::Label is_new = builder_.new_label();
    const ir::Label lost = builder_.new_label();
    builder_.emit({.op = Op::branch, .a = found, .b = Operand::constant(0), .label = is_new});
    builder_.emit({.op = Op::map_swap, .a = result, .b = number, .label = lost, .index = id()});
    builder_.jump(done);
    builder_.define(is_new);
    builder_.emit({.op = Op::map_swap, .a = result, .label = lost, .index = id()});
    builder_.jump(done);
    builder_.define(lost);
  });
  builder_.jump(if_failed);
  builder_.define(done);
}

}  // namespace weft::lang
