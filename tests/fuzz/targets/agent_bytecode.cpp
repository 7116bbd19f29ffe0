// The input is one byte of choices, and then an expression: a tracepoint's action and, if it can be, its
// condition.
#include "lang/agent/tracepoint.h"
#include "support/back_ends.h"
#include "support/checks.h"
#include "targets.h"
#include "trace/records.h"

namespace weft::fuzz {
namespace {

enum TracepointChoice : uint8_t { kInKernel = 1, kWithPassCount = 2, kWithRegisters = 4, kWithCondition = 8 };

constexpr uint32_t kSwitchVariable = 8;

agent::TracepointSettings settings_for(const agent::Bytecode& steps, bool in_kernel) {
  agent::TracepointSettings settings{
      .in_kernel = in_kernel,
      .first_switch = kSwitchVariable,
      .pass_counter = kSwitchVariable + 1,
      .timestamp = agent::Timestamp{.number = 1, .ticks_per_microsecond = 2500}};
  for (const agent::Step& step : steps) {
    const auto number = static_cast<uint16_t>(step.operand);
    if (step.names_variable() && number != 1) settings.variables[number] = kSwitchVariable + 2 + number % 64;
  }
  return settings;
}

Result<void> run_tracepoint(uint8_t choices, ByteView bytes) {
  agent::Tracepoint tracepoint{.address = RuntimeAddress(0x401234),
                               .pass_count = (choices & kWithPassCount) != 0 ? 1U : 0U};
  if ((choices & kWithCondition) != 0)
    tracepoint.condition = WEFT_TRY(agent::verify(bytes, agent::Purpose::condition));
  if ((choices & kWithRegisters) != 0) tracepoint.actions.emplace_back(agent::CollectRegisters{0b101});
  const agent::Bytecode steps = WEFT_TRY(agent::verify(bytes, agent::Purpose::action));
  tracepoint.actions.emplace_back(steps);
  const agent::TracepointSettings settings = settings_for(steps, (choices & kInKernel) != 0);
  const agent::CompiledTracepoint compiled = WEFT_TRY(agent::compile(tracepoint, settings));

  ir::Machine machine = sample_machine();
  machine.variables[kSwitchVariable] = 1;
  agent::Frame frame;
  for (const Bytes& record : fuzz::interpret(compiled.program, machine).events)
    agent::read_part(compiled.parts.at(trace::frame_of(record).schema - settings.first_schema), record,
                     frame);
  // The target can put anything in a record's place.
  for (const agent::FramePart& part : compiled.parts) agent::read_part(part, bytes, frame);

  if (settings.in_kernel) {
    compile_to_ebpf(compiled.program);
  } else {
    compile_to_x86({compiled.program}, false);
  }
  return {};
}

}  // namespace

void agent_bytecode(ByteView input) {
  if (input.empty()) return;
  if (const Result<void> ran = run_tracepoint(input[0], input.subspan(1)); !ran) check_error(ran.error());
}

}  // namespace weft::fuzz
