#include "lang/packing_writer.h"

#include "lang/limits.h"

namespace weft::lang {
namespace {

using ir::Condition;
using ir::Label;
using ir::Op;
using trace::ValueStatus;

ir::Operand immediate(uint64_t number) { return ir::Operand::constant(number); }

}  // namespace

void PackingWriter::write_field(const Packing& packing) {
  builder_.start_value(0);
  start_ = builder_.emit_with_result({.op = Op::tail_position});
  position_ = builder_.variable(start_);
  builder_.put(*slot_.status_offset, 1, write_guarded(packing.parts[0], 0));
  put(position_, 0, kSpareBytes, immediate(0));
  builder_.emit({.op = Op::put_span,
                 .a = start_,
                 .b = compute(Op::subtract, position_, start_),
                 .offset = slot_.offset});
  const Operand end = compute(Op::add, position_, immediate(kRecordAlignment - 1));
  builder_.emit({.op = Op::seek, .a = compute(Op::bit_and, end, immediate(-kRecordAlignment))});
}

void PackingWriter::write(const Packing& packing, size_t kept) {
  if (packing.first_byte) builder_.value(packing.first_byte);
  switch (packing.kind) {
    case Packing::Kind::chunks:
      for (const Capture::Chunk& chunk : packing.chunks)
        put(position_, chunk.offset, chunk.width, builder_.value(chunk.bits));
      return advance(immediate(packing.least_size));
    case Packing::Kind::memory:
      return copy(builder_.value(packing.source.address), immediate(packing.least_size));
    case Packing::Kind::text:
      return write_text(packing.source, kept);
    case Packing::Kind::list:
      return write_list(packing, kept);
    case Packing::Kind::choice:
      return write_choice(packing, kept);
    case Packing::Kind::guarded:
      return void(write_guarded(packing.parts[0], kept));
    case Packing::Kind::group:
      for (size_t rest = packing.least_size; const Packing& part : packing.parts)
        write(part, kept + (rest -= part.least_size));
  }
}

ir::Operand PackingWriter::write_guarded(const Packing& inner, size_t kept) {
  const Operand head = builder_.variable(position_);
  const Operand status = builder_.variable(immediate(static_cast<uint64_t>(ValueStatus::unreadable)));
  const Label failed = builder_.new_label();
  const Label done = builder_.new_label();
  const Label outer_failure = std::exchange(builder_.if_failed_, failed);
  const std::optional<Operand> outer_status = std::exchange(builder_.status_variable_, status);
  const size_t known_before = builder_.known_order_.size();
  builder_.status_written_ = ValueStatus::unreadable;

  advance(immediate(1));
  write(inner, kept);
  builder_.assign(status, immediate(static_cast<uint64_t>(ValueStatus::present)));
  builder_.jump(done);
  builder_.define(failed);
  builder_.assign(position_, compute(Op::add, head, immediate(1)));
  builder_.define(done);
  put(head, 0, 1, status);

  builder_.forget_since(known_before);
  builder_.if_failed_ = outer_failure;
  builder_.status_variable_ = outer_status;
  return status;
}

void PackingWriter::write_text(const Text& text, size_t kept) {
  const Operand length = builder_.value(text.length);
  const Operand address = builder_.value(text.address);
  const Operand taken = builder_.variable(length);
  limit(taken, immediate(kMaxStringSize));
  limit(taken, room_left(kept + kTextHeadSize));
  put(position_, 0, 2, taken);
  put(position_, 2, 1,
      builder_.emit_with_result(
          {.op = Op::compare, .a = taken, .b = length, .condition = Condition::not_equal}));
  advance(immediate(kTextHeadSize));
  copy(address, taken);
}

void PackingWriter::write_list(const Packing& packing, size_t kept) {
  const Packing::List& list = packing.list;
  const Operand size = builder_.value(list.size);
  builder_.value(node::only_if(list.is_sound, node::constant(0), ValueStatus::inconsistent));
  const Operand head = builder_.variable(position_);
  put(head, 0, 8, size);
  advance(immediate(kListHeadSize));
  const Operand count = builder_.variable(list.start ? size : immediate(0));
  if (list.start) {
    const uint64_t each = packing.parts[0].least_size;
    limit(count, immediate(kMaxElements));
    limit(count, compute(Op::divide_unsigned, room_left(kept), immediate(each)));
    copy(builder_.value(list.start), compute(Op::multiply, count, immediate(each)));
  } else if (!packing.parts.empty()) {
    write_elements(packing, size, count, kept);
  }
  put(head, 8, 2, count);
}

// A list that ends before its size is reached, or goes on after that, is torn or circular.
void PackingWriter::write_elements(const Packing& packing, Operand size, Operand count, size_t kept) {
  const Packing::List& list = packing.list;
  const Packing& element = packing.parts[0];
  const Label done = builder_.new_label();
  const size_t known_before = builder_.known_order_.size();
  jump_if(size, Condition::equal, immediate(0), done);
  const Operand cursor = builder_.variable(builder_.value(list.first));
  builder_.run_loop(kMaxElements + 1, [&] {
    builder_.remember(list.cursor, cursor);
    if (list.is_end) {
      const Operand is_past_last = builder_.emit_with_result({.op = Op::compare, .a = count, .b = size});
      const Operand is_end = builder_.value(list.is_end);
      jump_if(is_end, Condition::not_equal, is_past_last, builder_.failure(ValueStatus::inconsistent));
    }
    if (list.is_linked) jump_if(count, Condition::equal, size, done);
    jump_if(count, Condition::equal, immediate(kMaxElements), done);
    jump_if(room_left(kept), Condition::less_unsigned, immediate(element.least_size), done);
    write(element, kept);
    builder_.assign(count, compute(Op::add, count, immediate(1)));
    if (!list.is_linked) jump_if(count, Condition::equal, size, done);
    builder_.assign(cursor, builder_.value(list.next));
  });
  builder_.forget_since(known_before);
  builder_.define(done);
}

void PackingWriter::write_choice(const Packing& packing, size_t kept) {
  const Label done = builder_.new_label();
  const size_t known_before = builder_.known_order_.size();
  for (size_t index = 0; index < packing.parts.size(); index++) {
    const Label next = builder_.new_label();
    builder_.branch(packing.is_chosen[index], false, next);
    const size_t known_at_test = builder_.known_order_.size();
    put(position_, 0, 1, immediate(index));
    advance(immediate(1));
    write(packing.parts[index], kept);
    builder_.forget_since(known_at_test);
    builder_.jump(done);
    builder_.define(next);
  }
  builder_.jump(builder_.failure(ValueStatus::inconsistent));
  builder_.forget_since(known_before);
  builder_.define(done);
}

ir::Operand PackingWriter::compute(Op op, Operand a, Operand b) {
  return builder_.emit_with_result({.op = op, .a = a, .b = b});
}

void PackingWriter::jump_if(Operand a, Condition condition, Operand b, Label target) {
  builder_.emit({.op = Op::branch, .a = a, .b = b, .label = target, .condition = condition});
}

void PackingWriter::limit(Operand variable, Operand most) {
  const Label fits = builder_.new_label();
  jump_if(variable, Condition::less_or_equal_unsigned, most, fits);
  builder_.assign(variable, most);
  builder_.define(fits);
}

ir::Operand PackingWriter::room_left(size_t kept) {
  return compute(Op::add, compute(Op::subtract, start_, position_),
                 immediate(slot_.size - kSpareBytes - kept));
}

void PackingWriter::put(Operand position, size_t offset, unsigned width, Operand bits) {
  builder_.emit({.op = Op::put_at,
                 .a = bits,
                 .b = position,
                 .width = static_cast<uint8_t>(width),
                 .offset = static_cast<int32_t>(offset)});
}

void PackingWriter::advance(Operand size) {
  builder_.emit({.op = Op::add, .result = static_cast<ir::Temp>(position_.value), .a = position_, .b = size});
}

// The address of nothing may be anything.
void PackingWriter::copy(Operand address, Operand size) {
  const Label done = builder_.new_label();
  if (size.kind != Operand::Kind::constant) jump_if(size, Condition::equal, immediate(0), done);
  builder_.emit({.op = Op::seek, .a = position_});
  builder_.emit(
      {.op = Op::copy_to_tail, .a = address, .b = size, .label = builder_.failure(ValueStatus::unreadable)});
  advance(size);
  builder_.define(done);
}

}  // namespace weft::lang
