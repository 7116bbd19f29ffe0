// Writes small IR programs by hand, and reads their records.
#pragma once

#include <gtest/gtest.h>

#include "codegen/runner/body_runner.h"

namespace weft::codegen {

using ir::Op;
using ir::Operand;
using Words = std::vector<uint64_t>;

constexpr Operand kRax = Operand::reg(Register::rax);
constexpr Operand kRdi = Operand::reg(Register::rdi);
constexpr Operand kRsi = Operand::reg(Register::rsi);
constexpr Operand kRsp = Operand::reg(Register::rsp);
constexpr uint16_t kFirstValue = 16;
constexpr uint64_t kMissing = 0xdead;

class ProgramWriter {
 public:
  explicit ProgramWriter(uint32_t probe = 1) { program.probe = probe; }

  ir::Label new_label() { return program.label_count++; }
  void add(const ir::Instruction& instruction) { program.instructions.push_back(instruction); }
  void bind(ir::Label label) { add({.op = Op::label, .label = label}); }

  Operand compute(ir::Instruction instruction) {
    instruction.result = program.temp_count++;
    add(instruction);
    return Operand::temp(instruction.result);
  }

  // Gives kMissing if the instruction fails.
  Operand attempt(ir::Instruction instruction) {
    instruction.label = new_label();
    const Operand result = compute(instruction);
    const ir::Label done = new_label();
    add({.op = Op::jump, .label = done});
    bind(instruction.label);
    add({.op = Op::move, .result = static_cast<ir::Temp>(result.value), .a = Operand::constant(kMissing)});
    bind(done);
    return result;
  }

  Operand builtin(ir::Builtin name) {
    return compute({.op = Op::read_builtin, .index = static_cast<uint32_t>(name)});
  }

  // `fill` puts `words` words from kFirstValue on, and up to `tail` bytes behind them.
  template <typename Fill>
  ProgramWriter& event(uint32_t schema, size_t words, size_t tail, Fill fill) {
    declare(schema, words, tail);
    const ir::Label lost = new_label();
    add({.op = Op::begin_event, .label = lost, .index = schema});
    fill();
    add({.op = Op::end_event});
    bind(lost);
    return *this;
  }

  ProgramWriter& collect(const std::vector<Operand>& values, uint32_t schema = 1) {
    return event(schema, values.size(), 0, [&] { put_words(values); });
  }

  ProgramWriter& aggregate(const trace::Aggregation& aggregation, Operand value = {},
                           const std::vector<Operand>& key = {}) {
    program.aggregations.push_back(aggregation);
    declare(aggregation.schema, key.size(), 0);
    if (!key.empty()) add({.op = Op::begin_key, .index = aggregation.schema});
    put_words(key);
    add({.op = Op::aggregate, .a = value, .index = aggregation.schema});
    return *this;
  }

  void declare(uint32_t schema, size_t words, size_t tail) {
    const auto size = static_cast<uint16_t>(kFirstValue + words * 8);
    program.records.push_back({schema, size, static_cast<uint16_t>(size + round_up(tail, 8)), words != 0});
  }

  void put_words(const std::vector<Operand>& values, int32_t offset = kFirstValue) {
    for (const Operand value : values)
      add({.op = Op::put, .a = value, .offset = std::exchange(offset, offset + 8)});
  }

  [[nodiscard]] std::shared_ptr<const ir::Program> shared() const {
    return std::make_shared<const ir::Program>(program);
  }

  ir::Program program;
};

inline Words words_of(ByteView record, size_t from = kFirstValue) {
  Words words;
  for (size_t offset = from; offset < record.size(); offset += 8)
    words.push_back(*read_at<uint64_t>(record, offset));
  return words;
}

inline std::vector<Words> take_words(BodyRunner& runner) {
  std::vector<Words> records;
  for (const Bytes& record : runner.take_records()) records.push_back(words_of(record));
  return records;
}

inline ThreadRegisters with(std::initializer_list<std::pair<Register, uint64_t>> values) {
  ThreadRegisters registers;
  for (const auto& [name, value] : values) registers[name] = value;
  return registers;
}

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
inline uint64_t& word_at(uint64_t address) { return *reinterpret_cast<uint64_t*>(address); }

}  // namespace weft::codegen
