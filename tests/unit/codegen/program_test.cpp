// What programs compute, and that they leave no trace in the thread.
#include <sched.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <map>

#include "codegen/random_program.h"
#include "lang/interpreter.h"
#include "trace/code_word.h"

namespace weft::codegen {
namespace {

constexpr uint64_t kArithmeticFlags = 0x8d5;
constexpr uint64_t kDirectionFlag = 0x400;
constexpr uint64_t kFixedFlags = 0x202;
constexpr size_t kRedZone = 128;

// A page of short texts between two that cannot be read.
class GuardedPage {
 public:
  explicit GuardedPage(std::mt19937_64& random) : mapping_(*Mapping::anonymous(3 * kPageSize)) {
    for (uint8_t& byte : mapping_.bytes())
      byte = random() % 12 != 0 ? 'a' : random() % 2 == 0 ? 0 : static_cast<uint8_t>(random());
    std::fill_n(&mapping_.bytes()[2 * kPageSize - 12], 12, 'a');
    mprotect(mapping_.bytes().data(), kPageSize, PROT_NONE);
    mprotect(&mapping_.bytes()[2 * kPageSize], kPageSize, PROT_NONE);
  }

  [[nodiscard]] uint64_t begin() const { return address_of(mapping_.bytes().data()) + kPageSize; }

  [[nodiscard]] Words pointers() const {
    Words pointers = {0, 24, 0xffff'8000'0000'0000, 0x6161'6161'6161'6161, begin() - 3, begin()};
    for (uint64_t back = 0; back < 24; back++) pointers.push_back(begin() + kPageSize - back);
    for (uint64_t offset = 100; offset < 4000; offset += 97) pointers.push_back(begin() + offset);
    return pointers;
  }

 private:
  Mapping mapping_;
};

// One random program on random registers, run natively and by the interpreter.
class Trial {
 public:
  Trial(BodyRunner& runner, const GuardedPage& page, std::mt19937_64& random) : runner_(runner) {
    const Words pointers = page.pointers();
    RandomProgram generator(random, pointers);
    program_ = generator.make();
    choose_state(generator, random);
    machine_.read_byte = [&page, stack = stack_bytes()](uint64_t address) -> std::optional<uint8_t> {
      if (address - page.begin() >= kPageSize && address - address_of(stack.data()) >= stack.size())
        return std::nullopt;
      return *reinterpret_cast<const uint8_t*>(address);
    };
  }

  void run() {
    const ir::Effects expected = ir::interpret(program_, machine_);
    const Bytes stack_before(stack_bytes().begin(), stack_bytes().end());
    const uint64_t faults_before = runner_.counters(1).faults;
    const RunResult result = runner_.run(runner_.add(program_, dead_), registers_);
    EXPECT_TRUE(std::ranges::equal(stack_bytes(), stack_before));
    expect_state_kept(result.registers);
    expect_events(expected.events);
    expect_updates(expected.updates);
    EXPECT_EQ(runner_.counters(1).faults - faults_before, expected.faults);
    for (const auto& [index, value] : machine_.variables) EXPECT_EQ(runner_.header().variables[index], value);
  }

 private:
  [[nodiscard]] std::span<uint8_t> stack_bytes() const {
    return {reinterpret_cast<uint8_t*>(runner_.stack_pointer() - kRedZone), 2 * kRedZone};
  }

  void choose_state(RandomProgram& generator, std::mt19937_64& random) {
    for (uint64_t& value : registers_.general) value = generator.number();
    for (auto& halves : registers_.vectors) halves = {generator.number(), generator.number()};
    for (auto& halves : registers_.x87) halves = {random(), random() & 0xffffU};
    for (uint8_t& byte : stack_bytes()) byte = static_cast<uint8_t>(random());
    registers_[Register::rsp] = runner_.stack_pointer();
    registers_.flags = kFixedFlags | (random() & (kArithmeticFlags | kDirectionFlag));
    registers_.mxcsr = random() & 0xffffU;
    const uint64_t dead_registers = random() % 2 == 0 ? 0 : random();
    for (unsigned number = 0; number < 16; number++) {
      if ((dead_registers >> number & 1) != 0) dead_.registers.add(static_cast<Register>(number));
    }
    dead_.registers.remove(Register::rsp);
    dead_.flags = random() % 2 == 0;

    runner_.thread().tid = 4242;
    runner_.header().variables = {};
    machine_.registers = registers_.general;
    machine_.vectors = registers_.vectors;
    std::ranges::copy(registers_.x87, machine_.x87.begin());
    machine_.thread_pointer = address_of(__builtin_thread_pointer());
    machine_.builtins = {{ir::Builtin::tid, 4242}, {ir::Builtin::flags, registers_.flags & ~kDirectionFlag}};
  }

  void expect_state_kept(ThreadRegisters after) {
    for (unsigned number = 0; number < 16; number++) {
      if (dead_.registers.contains(static_cast<Register>(number)))
        after.general[number] = registers_.general[number];
    }
    if (dead_.flags) after.flags ^= (after.flags ^ registers_.flags) & kArithmeticFlags;
    EXPECT_EQ(after, registers_);
  }

  void expect_events(const std::vector<Bytes>& expected) {
    std::vector<Bytes> records = runner_.take_records();
    for (Bytes& record : records) std::fill_n(record.begin(), sizeof(RecordHeader::ticks), 0);
    ASSERT_EQ(records.size(), expected.size());
    for (size_t index = 0; index < records.size(); index++) {
      EXPECT_EQ(words_of(records[index], 0), words_of(expected[index], 0));
    }
  }

  void expect_updates(const std::vector<ir::AggregateUpdate>& expected) {
    const std::vector<OwnedRow> rows = runner_.rows();
    ASSERT_EQ(rows.size(), expected.size());
    for (size_t index = 0; index < rows.size(); index++) {
      EXPECT_EQ(words_of(rows[index].key, 0), words_of(expected[index].key, 0));
      EXPECT_EQ(rows[index].value, expected[index].value);
    }
  }

  BodyRunner& runner_;
  ir::Program program_;
  ThreadRegisters registers_;
  DeadState dead_;
  ir::Machine machine_;
};

TEST(Programs, AgreeWithTheInterpreterAndKeepTheThreadsState) {
  for (uint64_t seed = 0; seed < 2000 && !HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    BodyRunner runner({.geometry = {.ring_size = 1 << 16, .keyed_tables = true}});
    const GuardedPage page(random);
    Trial(runner, page, random).run();
  }
}

TEST(Programs, DivideByConstantsAsByVariables) {
  Words edges = {3, 7, 10, 641, 1000000007, 0x5555'5555'5555'5555};
  for (const unsigned bit : {0U, 1U, 2U, 31U, 32U, 62U, 63U}) {
    for (const uint64_t step : {0 - 1ULL, 0ULL, 1ULL}) edges.push_back((uint64_t{1} << bit) + step);
  }
  for (const uint64_t edge : Words(edges)) edges.push_back(0 - edge);
  BodyRunner runner;
  for (const uint64_t divisor : edges) {
    ProgramWriter writer;
    for (const Op op :
         {Op::divide_signed, Op::divide_unsigned, Op::remainder_signed, Op::remainder_unsigned}) {
      writer.collect({writer.attempt({.op = op, .a = kRdi, .b = Operand::constant(divisor)}),
                      writer.attempt({.op = op, .a = kRdi, .b = kRsi})});
    }
    const layout::Body body = runner.add(writer.program);
    for (const uint64_t dividend : edges) {
      runner.run(body, with({{Register::rdi, dividend}, {Register::rsi, divisor}}));
      for (const Words& results : take_words(runner))
        ASSERT_EQ(results[0], results[1]) << dividend << " by " << divisor;
    }
  }
}

TEST(Programs, CommonBadPointersCostNoFault) {
  BodyRunner runner;
  ProgramWriter writer;
  writer.collect({writer.attempt({.op = Op::load, .a = kRdi, .offset = 8}),
                  writer.attempt({.op = Op::load, .a = kRdi, .offset = 16})});
  const layout::Body body = runner.add(writer.program);
  for (const uint64_t pointer : {0ULL, 100ULL, 0 - 64ULL, 0x4141'4141'4141'4141ULL}) {
    EXPECT_EQ(runner.run(body, with({{Register::rdi, pointer}})).faults, 0U);
    EXPECT_EQ(take_words(runner), (std::vector<Words>{{kMissing, kMissing}}));
  }
}

TEST(Programs, KnowTheirCpu) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  BodyRunner runner;
  ProgramWriter writer;
  const layout::Body body = runner.add(writer.collect({writer.builtin(ir::Builtin::cpu)}).program);
  for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    cpu_set_t only{};
    CPU_SET(cpu, &only);
    ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
    runner.run(body);
    EXPECT_EQ(take_words(runner), std::vector<Words>{{cpu}});
  }
  sched_setaffinity(0, sizeof allowed, &allowed);
}

class Unwinding : public testing::Test {
 protected:
  using Base = symbols::UnwindRow::Base;
  static constexpr uint64_t kCode = 0x7000'0000;

  void SetUp() override {
    const std::vector<symbols::UnwindRow> rows = {{FileAddress(0x1100), Base::rsp, 24, -16, -24},
                                                  {FileAddress(0x1200), Base::rbp, 16, -16},
                                                  {FileAddress(0x1300), Base::rbx, 8},
                                                  {FileAddress(0x1400), Base::rbp_indirect, -8},
                                                  {FileAddress(0x1500), Base::plt},
                                                  {FileAddress(0x1600), Base::signal_frame},
                                                  {FileAddress(0x1700), Base::outermost},
                                                  {FileAddress(0x1800), Base::unknown}};
    table_ = encode_unwind_table(rows, FileAddress(0x1000));
    runner_.header().unwind_tables[1] = {kCode, kCode + 0x1000, address_of(table_.data())};
    runner_.header().unwind_table_count = 2;
  }

  [[nodiscard]] uint64_t place(size_t word) const { return runner_.stack_pointer() + 8 * word; }
  uint64_t& stack(size_t word) { return word_at(place(word)); }

  // The status, then the addresses from kCode.
  Words unwind(uint64_t from, uint32_t size = 256, uint64_t rbp = 0) {
    ProgramWriter writer;
    writer.event(1, 2, size, [&] {
      writer.put_words(
          {writer.compute({.op = Op::put_stack, .a = kRdi, .offset = kFirstValue + 8, .size = size})});
    });
    runner_.run(runner_.add(writer.program), with({{Register::rdi, kCode + from}, {Register::rbp, rbp}}));
    const Bytes record = runner_.take_records().at(0);
    const TailSpan span = *read_at<TailSpan>(record, kFirstValue + 8);
    Words result = {words_of(record)[0]};
    for (const uint64_t address : words_of(*slice(record, span.offset, span.size), 0))
      result.push_back(address - kCode);
    return result;
  }

  BodyRunner runner_;
  Bytes table_;
};

TEST_F(Unwinding, FollowsEveryKindOfFrame) {
  stack(0) = place(10);      // rbx
  stack(1) = place(4);       // rbp
  stack(2) = kCode + 0x300;  // just past the function that it returns to
  stack(4) = place(14);
  stack(5) = kCode + 0x310;
  stack(10) = kCode + 0x410;
  stack(13) = place(20);
  stack(19) = kCode + 0x610;
  greg_t* interrupted = reinterpret_cast<ucontext_t*>(place(20))->uc_mcontext.gregs;
  interrupted[REG_RIP] = kCode + 0x500;
  interrupted[REG_RSP] = static_cast<greg_t>(place(200));
  stack(200) = kCode + 0x710;
  EXPECT_EQ(unwind(0x100),
            (Words{0, 0x100, 0x300, 0x310, 0x410, 0x610, trace::own_address_word(0x500), 0x710}));
  EXPECT_EQ(unwind(0x100, 56).front(), 0U);
  EXPECT_EQ(unwind(0x100, 16), (Words{1, 0x100, 0x300}));
}

TEST_F(Unwinding, KnowsWhereAPltEntryHasPushed) {
  stack(0) = kCode + 0x710;
  stack(1) = kCode + 0x720;
  EXPECT_EQ(unwind(0x51a), (Words{0, 0x51a, 0x710}));
  EXPECT_EQ(unwind(0x51b), (Words{0, 0x51b, 0x720}));
}

TEST_F(Unwinding, SaysWhereItCannotGoOn) {
  for (const uint64_t from : {0x10U, 0x810U, 0x2000U, 0x200U}) EXPECT_EQ(unwind(from), (Words{1, from}));
  EXPECT_EQ(unwind(0x200, 256, 0x2000), (Words{1, 0x200}));
}

}  // namespace
}  // namespace weft::codegen
