#include "codegen/ebpf/frame.h"

#include <algorithm>
#include <utility>

#include "lang/ir_properties.h"

namespace weft::codegen::ebpf {
namespace {

// A tail is read with up to two bytes more than are kept, and eight zeros are stored after it.
constexpr size_t kTailSlack = 16;

std::vector<ir::Temp> temps_of(const ir::Instruction& instruction) {
  std::vector<ir::Temp> temps;
  for (const ir::Operand operand : {instruction.a, instruction.b})
    if (operand.kind == ir::Operand::Kind::temp) temps.push_back(static_cast<ir::Temp>(operand.value));
  if (ir::writes_result(instruction.op)) temps.push_back(instruction.result);
  return temps;
}

// Jumps go forward only, so a place is free after its temporary's last mention. Returns their end.
size_t place_temps(const ir::Program& program, std::vector<size_t>& places) {
  std::vector<size_t> mentions(program.temp_count);
  for (const ir::Instruction& instruction : program.instructions)
    for (const ir::Temp temp : temps_of(instruction)) mentions[temp]++;
  places.resize(program.temp_count);
  std::vector<size_t> vacant;
  size_t end = sizeof(FrameStart);
  for (const ir::Instruction& instruction : program.instructions) {
    const std::vector<ir::Temp> temps = temps_of(instruction);
    for (const ir::Temp temp : temps) {
      if (places[temp] != 0) continue;
      if (vacant.empty()) vacant.push_back(std::exchange(end, end + 8));
      places[temp] = vacant.back();
      vacant.pop_back();
    }
    for (const ir::Temp temp : temps)
      if (--mentions[temp] == 0) vacant.push_back(places[temp]);
  }
  return end;
}

}  // namespace

ScratchLayout ScratchLayout::plan(const ir::Program& program) {
  size_t longest_text = 0;
  for (const std::string& text : program.strings) longest_text = std::max(longest_text, text.size() + 1);
  size_t largest_record = 0;
  for (const ir::RecordShape& shape : program.records)
    largest_record = std::max<size_t>(largest_record, shape.max_size);
  size_t longest_tail = 0;
  for (const ir::Instruction& instruction : program.instructions) {
    if (instruction.op == ir::Op::put_string || instruction.op == ir::Op::put_stack)
      longest_tail = std::max(longest_tail, instruction.size + kTailSlack);
  }
  size_t largest_entry = 0;
  for (const ir::MapShape& map : program.maps)
    largest_entry =
        std::max<size_t>(largest_entry, map.offset_of(map.keys.size()) + map.greatest_value_size());

  ScratchLayout frame;
  frame.text = place_temps(program, frame.temps);
  frame.buffers = round_up(frame.text + longest_text, 8);
  const bool has_buffers =
      largest_entry != 0 ||
      std::ranges::count(program.instructions, ir::Op::put_in_buffer, &ir::Instruction::op) != 0;
  frame.entry = frame.buffers + (has_buffers ? ir::kTextBuffers * kTextBufferSize : 0);
  frame.record = frame.entry + largest_entry;
  // The verifier only knows that a tail starts somewhere in the record.
  frame.size = round_up(frame.record + largest_record + longest_tail, 8);
  return frame;
}

}  // namespace weft::codegen::ebpf
