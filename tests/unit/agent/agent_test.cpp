// Holds compiled bytecode against a plain stack machine: interpreted, as x86-64, and as eBPF. The eBPF
// programs are attached to nothing, and read only this process's memory.
#include <bpf/bpf.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>

#include "agent/random_bytecode.h"
#include "agent/stack_machine.h"
#include "codegen/runner/body_runner.h"
#include "error/catalogue.h"
#include "kernel/probes/attachment.h"
#include "kernel/probes/maps.h"
#include "kernel/refusals.h"
#include "lang/agent/code.h"
#include "lang/agent/tracepoint.h"
#include "lang/interpreter.h"
#include "lang/ir_printer.h"
#include "trace/records.h"

namespace weft::agent {
namespace {

namespace ebpf = codegen::ebpf;

constexpr uint64_t kSiteAddress = 0x401234;
// The IR variables: the switch, and then the state variables.
constexpr uint32_t kSwitch = 8;
using Variables = std::array<uint64_t, 1 + kTestedVariables>;

TracepointSettings settings_for(bool in_kernel) {
  TracepointSettings settings{.in_kernel = in_kernel, .first_switch = kSwitch, .pass_counter = 20};
  for (uint16_t number = 0; number < kTestedVariables; number++)
    settings.variables[number] = kSwitch + 1 + number;
  return settings;
}

Bytes bytes_from(std::initializer_list<int> numbers) { return {numbers.begin(), numbers.end()}; }

Outcome outcome_of(const CompiledTracepoint& compiled, const std::vector<Bytes>& records, uint64_t faults,
                   const uint64_t* variables) {
  Outcome outcome{.faults = faults, .variables = {variables + 1, variables + 1 + kTestedVariables}};
  Frame frame;
  size_t parts = 0;
  for (const Bytes& record : records) {
    EXPECT_EQ(trace::frame_of(record).schema, 1 + parts);
    read_part(compiled.parts.at(parts++), record, frame);
  }
  outcome.has_frame = parts == compiled.parts.size();
  EXPECT_TRUE(outcome.has_frame || parts == 0);
  EXPECT_EQ(variables[0], 1U);
  for (const CollectedMemory& block : frame.memory)
    for (size_t index = 0; index < block.bytes.size(); index++)
      outcome.memory[(block.address + index) % kReadableSize] = block.bytes[index];
  outcome.collected_variables = frame.variables;
  return outcome;
}

class RandomTracepoints : public ::testing::Test {
 protected:
  // Unreadable pages lie on both sides of the memory.
  RandomTracepoints() {
    for (uint8_t& byte : pages.bytes()) byte = random() % 16 == 0 ? 0 : static_cast<uint8_t>(random());
    mprotect(pages.bytes().data(), kPageSize, PROT_NONE);
    mprotect(&pages.bytes()[kPageSize + kReadableSize], 2 * kPageSize, PROT_NONE);
    reference.read_byte = [this, start = readable()](uint64_t address) -> std::optional<uint8_t> {
      if (address - start < kReadableSize) return *reinterpret_cast<const uint8_t*>(address);
      has_strayed |= address - (start - kPageSize) >= pages.bytes().size() && is_anyones(address);
      return std::nullopt;
    };
  }

  // The kernel's, or mapped here.
  static bool is_anyones(uint64_t address) {
    uint8_t is_resident = 0;
    return static_cast<int64_t>(address) < 0 ||
           mincore(reinterpret_cast<void*>(round_down(address, kPageSize)), 1, &is_resident) == 0;
  }

  [[nodiscard]] uint64_t readable() const {
    return reinterpret_cast<uintptr_t>(pages.bytes().data()) + kPageSize;
  }

  Tracepoint make_tracepoint() {
    Tracepoint tracepoint{RuntimeAddress(kSiteAddress)};
    condition = random() % 2 == 0 ? generator.make(Purpose::condition, 1 + random() % 25) : Bytes();
    if (!condition.empty()) tracepoint.condition = *verify(condition, Purpose::condition);
    actions.resize(1 + random() % 3);
    for (Bytes& action : actions) {
      action = generator.make(Purpose::action, 1 + random() % 40);
      // Shows the result, so that none of its computation is dead.
      action.insert(action.end() - 1, {0x2d, 0, 0, 0x2e, 0, 0});
      tracepoint.actions.emplace_back(*verify(action, Purpose::action));
    }
    return tracepoint;
  }

  // Chooses the state for a hit, and gives what the hit must do. Nothing if it would read foreign memory.
  std::optional<Outcome> next_hit() {
    has_strayed = false;
    const uint64_t addresses[] = {readable() + 8 + random() % 4096,
                                  readable() + kReadableSize - random() % 300,
                                  random() % 4 == 0 ? 0 : readable() + kPageSize - 3};
    reference.registers = {{kRipNumber, kSiteAddress}};
    for (size_t index = 0; index < kTestedRegisters.size(); index++) {
      const uint64_t value = index < std::size(addresses) ? addresses[index] : generator.number();
      reference.registers[kTestedRegisters[index]] = value;
      registers[general_register(kTestedRegisters[index])] = value;
    }
    variables = {1, generator.number(), generator.number(), generator.number()};
    reference.outcome = {.variables = {variables.begin() + 1, variables.end()}};
    const bool holds = condition.empty() || reference.run(condition).value_or(0) != 0;
    for (size_t index = 0; index < actions.size() && holds; index++) reference.run(actions[index]);
    reference.outcome.has_frame = holds;
    if (has_strayed) return std::nullopt;
    frames += holds ? 1 : 0;
    return reference.outcome;
  }

  Outcome interpret(const CompiledTracepoint& compiled) {
    ir::Machine machine{.registers = registers.general, .read_byte = reference.read_byte};
    for (uint32_t index = 0; index < variables.size(); index++)
      machine.variables[kSwitch + index] = variables[index];
    const ir::Effects effects = ir::interpret(compiled.program, machine);
    Variables after{};
    for (uint32_t index = 0; index < after.size(); index++) after[index] = machine.variables[kSwitch + index];
    return outcome_of(compiled, effects.events, effects.faults, after.data());
  }

  std::mt19937_64 random{20100607};
  Mapping pages = *Mapping::anonymous(kReadableSize + 3 * kPageSize);
  RandomBytecode generator{random, readable()};
  StackMachine reference;
  Bytes condition;
  std::vector<Bytes> actions;
  codegen::ThreadRegisters registers;
  Variables variables{};
  bool has_strayed = false;
  int frames = 0;
};

constexpr int kTracepoints = 500;
constexpr int kHits = 4;

TEST_F(RandomTracepoints, InterpreterAndNativeCodeAgreeWithAStackMachine) {
  codegen::BodyRunner runner;
  int split_frames = 0;
  for (int round = 0; round < kTracepoints; round++) {
    const CompiledTracepoint compiled = *compile(make_tracepoint(), settings_for(false));
    split_frames += compiled.parts.size() > 1 ? 1 : 0;
    runner.forget_code();
    const layout::Body body = runner.add(compiled.program);
    for (int hit = 0; hit < kHits; hit++) {
      const std::optional<Outcome> expected = next_hit();
      if (!expected) continue;
      ASSERT_TRUE(interpret(compiled) == expected) << round << "\n" << ir::to_text(compiled.program);
      uint64_t* shared = &runner.header().variables[kSwitch];
      std::ranges::copy(variables, shared);
      const uint64_t faults = runner.counters(1).faults;
      const codegen::ThreadRegisters after = runner.run(body, registers).registers;
      for (const uint16_t number : kTestedRegisters)
        ASSERT_EQ(after.general[static_cast<size_t>(general_register(number))], reference.registers[number]);
      ASSERT_TRUE(outcome_of(compiled, runner.take_records(), runner.counters(1).faults - faults, shared) ==
                  expected)
          << round << "\n"
          << ir::to_text(compiled.program);
    }
  }
  EXPECT_GT(frames, kTracepoints * kHits / 2);
  EXPECT_GT(split_frames, 20);
}

TEST_F(RandomTracepoints, InterpreterAndEbpfAgreeWithAStackMachine) {
  if (const Result<void> allowed = kernel::check_bpf_rights(); !allowed)
    GTEST_SKIP() << message_of(allowed.error());
  Result<kernel::ProbeMaps> maps = kernel::ProbeMaps::create();
  const Result<Descriptor> scratch = kernel::ProbeMaps::create_frames(16 << 10, 1);
  ebpf::Control& control = maps->control();
  control.is_active = 1;
  for (int round = 0; round < kTracepoints; round++) {
    const CompiledTracepoint compiled = *compile(make_tracepoint(), settings_for(true));
    ASSERT_TRUE(maps->provide_for(compiled.program, 1 << 20));
    ebpf::ProgramSetup environment = maps->environment();
    environment.frames = scratch->get();
    for (const uint16_t number : kTestedRegisters) environment.words.emplace_back(general_register(number));
    const Result<std::vector<bpf_insn>> code = ebpf::compile(compiled.program, environment);
    ASSERT_TRUE(code) << message_of(code.error());
    const Result<Descriptor> program = kernel::load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, *code);
    ASSERT_TRUE(program) << message_of(program.error());
    for (int hit = 0; hit < kHits; hit++) {
      const std::optional<Outcome> expected = next_hit();
      if (!expected) continue;
      ASSERT_TRUE(interpret(compiled) == expected) << round << "\n" << ir::to_text(compiled.program);
      std::ranges::copy(variables, &control.variables[kSwitch]);
      control.probes[1].faults = 0;
      std::array<uint64_t, kTestedRegisters.size()> words{};
      std::ranges::transform(kTestedRegisters, words.begin(),
                             [&](uint16_t number) { return reference.registers[number]; });
      bpf_test_run_opts run{.sz = sizeof run, .ctx_in = words.data(), .ctx_size_in = sizeof words};
      ASSERT_EQ(bpf_prog_test_run_opts(program->get(), &run), 0);
      std::vector<Bytes> records;
      maps->read_events([&](ebpf::EventPrefix, Bytes& record) { records.push_back(record); });
      ASSERT_TRUE(outcome_of(compiled, records, control.probes[1].faults, &control.variables[kSwitch]) ==
                  expected)
          << round << "\n"
          << ir::to_text(compiled.program);
    }
  }
  EXPECT_GT(frames, kTracepoints * kHits / 2);
}

TEST_F(RandomTracepoints, DamagedBytecodeIsRefusedOrCompiled) {
  TracepointSettings settings = settings_for(false);
  int refused = 0;
  for (int round = 0; round < 3000; round++) {
    Bytes bytes = generator.make(Purpose::action, 12);
    bytes[random() % bytes.size()] = static_cast<uint8_t>(random() % 0x40);
    const Result<Bytecode> code = verify(bytes, Purpose::action);
    refused += code ? 0 : 1;
    if (!code) continue;
    for (const Step& step : *code)
      if (step.names_variable()) settings.variables[static_cast<uint16_t>(step.operand)] = kSwitch + 1;
    const Result<CompiledTracepoint> compiled = compile({.actions = {*code}}, settings);
    ASSERT_TRUE(compiled || compiled.error().name == "agent.frame_too_large");
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 2500);
}

TEST(Verifier, NamesWhatIsWrong) {
  Bytes deep(kMaxStackDepth, 0x28);
  deep.insert(deep.begin(), {0x22, 1});
  deep.push_back(0x27);
  const std::pair<Bytes, std::string_view> cases[] = {
      {{}, "agent.no_end"},
      {bytes_from({0x22, 1}), "agent.no_end"},
      {bytes_from({0x24, 1, 0x27}), "agent.no_end"},
      {bytes_from({0x27}), "agent.stack_underflow"},
      {bytes_from({0x22, 1, 0x02, 0x27}), "agent.stack_underflow"},
      {bytes_from({0x22, 1, 0x32, 1, 0x27}), "agent.stack_underflow"},
      {deep, "agent.stack_overflow"},
      {bytes_from({0x22, 1, 0x21, 0, 0, 0x27}), "agent.backward_jump"},
      {bytes_from({0x21, 0, 4, 0x22, 0x27, 0x27}), "agent.bad_jump"},
      {bytes_from({0x21, 0, 9, 0x27}), "agent.bad_jump"},
      {bytes_from({0x22, 1, 0x28, 0x20, 0, 7, 0x28, 0x27}), "agent.stack_mismatch"},
      {bytes_from({0x26, 0, 40, 0x27}), "agent.unknown_register"},
      {bytes_from({0x22, 1, 0x16, 0, 0x27}), "agent.no_bits"},
      {bytes_from({0x22, 1, 0x0d, 4, 0x27}), "agent.condition_collects"},
      {bytes_from({0x22, 1, 0x1c, 0x27}), "agent.floating_point"},
      {bytes_from({0x34, 0x27}), "agent.printf"},
      {bytes_from({0x99, 0x27}), "agent.unknown_opcode"},
      {Bytes(kMaxBytecodeSize + 1, 0x27), "agent.too_long"}};
  for (const auto& [bytes, name] : cases) {
    const Result<Bytecode> code = verify(bytes, Purpose::condition);
    EXPECT_EQ(code ? "accepted" : code.error().name, name);
  }
}

// GDB's bytecode for `$rdi == 5 && *(int *)($rsi + 8) > 2 * 3`.
TEST(Compiler, MakesOneBranchOfEachComparison) {
  const Bytes bytes =
      bytes_from({0x26, 0, 5,    0x22, 5,    0x13, 0x20, 0, 12,   0x21, 0,    41,   0x26, 0,    4,
                  0x22, 8, 0x02, 0x19, 0x16, 32,   0x22, 2, 0x22, 3,    0x04, 0x16, 32,   0x2b, 0x14,
                  0x20, 0, 36,   0x21, 0,    41,   0x22, 1, 0x21, 0,    43,   0x22, 0,    0x27});
  const ir::Program program = compile({.condition = *verify(bytes, Purpose::condition)}, {})->program;
  EXPECT_EQ(ir::to_text(program),
            "t0 = get_variable\n"
            "t1 = bit_and t0 1\n"
            "branch equal t1 0 -> L0\n"
            "branch not equal rdi 5 -> L0\n"
            "t2 = load.4 signed rsi offset=8 -> L1\n"
            "branch less_or_equal_signed t2 6 -> L0\n"
            "begin_event index=1 -> L0\n"
            "end_event\n"
            "jump -> L0\n"
            "L1:\n"
            "count_fault\n"
            "L0:\n");
}

TEST(Compiler, CollectsRegistersAndMemoryRelativeToThemUntilTheLastPass) {
  const uint64_t word = 0x1122'3344'5566'7788;
  const Tracepoint tracepoint{.actions = {CollectRegisters{1 << 3}, CollectMemory{6, 0 - uint64_t{16}, 8}},
                              .pass_count = 2};
  const CompiledTracepoint compiled = *compile(tracepoint, settings_for(false));
  codegen::BodyRunner runner;
  runner.header().variables[kSwitch] = 1;
  codegen::ThreadRegisters registers{.flags = 0x247};
  registers[Register::rbx] = 77;
  registers[Register::rbp] = reinterpret_cast<uintptr_t>(&word) + 16;
  registers.vectors[3] = {5, 6};
  const layout::Body body = runner.add(compiled.program);
  for (int hit = 0; hit < 5; hit++) runner.run(body, registers);

  const std::vector<Bytes> records = runner.take_records();
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(runner.header().variables[kSwitch], 0U);
  Frame frame;
  read_part(compiled.parts.at(0), records[1], frame);
  EXPECT_EQ(frame.registers->general[1], 77U);
  EXPECT_EQ(frame.registers->general[7], runner.stack_pointer());
  EXPECT_EQ(frame.registers->flags, 0x247U);
  EXPECT_EQ(frame.vectors, (decltype(frame.vectors){{3, {5, 6}}}));
  const CollectedMemory expected{registers[Register::rbp] - 16,
                                 {bytes_of(word).begin(), bytes_of(word).end()}};
  EXPECT_TRUE(frame.memory == std::vector{expected});
}

}  // namespace
}  // namespace weft::agent
