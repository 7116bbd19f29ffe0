// Entry values, returns and tail calls. The tests play the program: they choose rsp and what it points to.
#include "base/clock.h"
#include "codegen/programs.h"
#include "layout/return_sites.h"
#include "layout/slot_layout.h"

namespace weft::codegen {
namespace {

using Events = std::vector<Words>;

constexpr RuntimeAddress kReturnSite(0x40'1000);
constexpr uint64_t kResult = 77;

class Calls : public testing::Test {
 protected:
  struct Function {
    std::vector<std::shared_ptr<const CallFrame>> frames;
    layout::Body entry;
    layout::Body ret;
    layout::Body tail;
  };

  // Its return event holds the frame's id, rdi at entry, has_result, and rax + rsi.
  std::shared_ptr<const CallFrame> frame(uint32_t id, bool saves, uint32_t slot = 0) {
    ProgramWriter entry;
    entry.add({.op = Op::save_at_entry, .a = kRdi, .index = slot});
    ProgramWriter exit;
    exit.collect({Operand::constant(id), exit.attempt({.op = Op::read_entry, .a = kRsp, .index = slot}),
                  exit.builtin(ir::Builtin::has_result),
                  exit.compute({.op = Op::add, .a = kRax, .b = kRsi})});
    return runner_.add_frame({id, saves ? entry.shared() : nullptr, exit.shared()});
  }

  Function function(const std::vector<std::shared_ptr<const CallFrame>>& frames) {
    return {frames, runner_.add({.opens = frames}), runner_.add({.exit = Exit{}, .closes = frames}),
            runner_.add({.exit = Exit{.kind = Exit::Kind::tail_call}, .closes = frames})};
  }

  [[nodiscard]] uint64_t key(uint64_t depth) const { return runner_.stack_pointer() - 16 * depth; }

  RunResult run(const layout::Body& body, uint64_t rsp, uint64_t rdi = 0, uint64_t flags = 0x202) {
    ThreadRegisters before = with({{Register::rsp, rsp},
                                   {Register::rdi, rdi},
                                   {Register::rax, 70},
                                   {Register::rsi, 7},
                                   {Register::rcx, 1},
                                   {Register::rdx, 2}});
    before.flags = flags;
    const RunResult result = runner_.run(body, before);
    EXPECT_EQ(result.registers, before);
    return result;
  }

  void call(const Function& callee, uint64_t argument, uint64_t depth = 0,
            RuntimeAddress from = kReturnSite) {
    word_at(key(depth)) = from.value;
    run(callee.entry, key(depth), argument);
  }

  void arrive_at_return_site() { run(return_site_, key(0) + 8); }
  void probe_return_site() { layout::note_return_site(runner_.header(), kReturnSite, true); }
  Events events() { return take_words(runner_); }

  BodyRunner runner_{{.geometry = {.ring_size = 32 << 20, .call_frames = true}}};
  Function f_ = function({frame(1, true)});
  Function g_ = function({frame(2, true, 15), frame(3, false)});
  layout::Body return_site_ = runner_.add({.completes_tail_calls = true}, {}, kReturnSite);
};

TEST_F(Calls, AReturnSeesItsOwnEntryOnce) {
  call(f_, 10);
  call(g_, 20, 1);
  run(g_.ret, key(1));
  run(f_.ret, key(0));
  run(f_.ret, key(0));
  EXPECT_EQ(
      events(),
      (Events{
          {2, 20, 1, kResult}, {3, kMissing, 1, kResult}, {1, 10, 1, kResult}, {1, kMissing, 1, kResult}}));
}

TEST_F(Calls, AbandonedFramesAreReplacedAndNeverMistaken) {
  for (uint64_t round = 0; round < 1000; round++)
    call(round % 2 == 0 ? g_ : f_, round, 0, kReturnSite + round / 4);
  run(f_.ret, key(0));
  EXPECT_LE(runner_.slot().as<layout::SlotHead>().frames.index.entries, 2U);

  call(f_, 5);
  runner_.header().paused = layout::kPausedByUser;
  call(f_, 6);
  runner_.header().paused = 0;
  run(f_.ret, key(0));
  EXPECT_EQ(events(), (Events{{1, 999, 1, kResult}, {1, kMissing, 1, kResult}}));
}

TEST_F(Calls, RecursionPastThePoolLosesOnlyTheOutermostValues) {
  constexpr uint64_t kDepth = 135000;
  for (uint64_t depth = 0; depth < kDepth; depth++) call(f_, depth << 20, depth);
  for (uint64_t depth = kDepth; depth-- > 0;) run(f_.ret, key(depth));
  const Events returns = events();
  ASSERT_EQ(returns.size(), kDepth);
  for (uint64_t index = 0; index < kDepth; index++) {
    if (index > 131000 && returns[index][1] == kMissing) continue;
    ASSERT_EQ(returns[index][1], (kDepth - 1 - index) << 20);
  }
  EXPECT_EQ(returns.back()[1], kMissing);
}

TEST_F(Calls, AChainThatIsTooLongGivesUpItsOldestFrames) {
  std::vector<std::shared_ptr<const CallFrame>> frames;
  for (uint32_t id = 0; id < layout::kMaxFrameChain + 2; id++) frames.push_back(frame(10 + id, true));
  const Function crowded = function(frames);
  call(crowded, 5);
  run(crowded.ret, key(0));
  const Events returns = events();
  ASSERT_EQ(returns.size(), frames.size());
  for (size_t index = 0; index < returns.size(); index++)
    EXPECT_EQ(returns[index][1], index + 2 >= returns.size() ? kMissing : 5);
}

TEST_F(Calls, ProbesInsideACallLookItsEntryUp) {
  ProgramWriter inside;
  inside.collect({inside.attempt({.op = Op::read_entry, .a = kRdi}),
                  inside.attempt({.op = Op::read_entry, .a = kRdi, .index = 1})});
  const layout::Body line = runner_.add({.probes = {{inside.shared(), 1}}});
  call(f_, 10);
  for (const uint64_t depth : {0U, 0U, 1U}) run(line, key(9), key(depth));
  EXPECT_EQ(events(), (Events{{10, kMissing}, {10, kMissing}, {kMissing, kMissing}}));
}

TEST_F(Calls, ADurationIsScaledAndTheSameForOneHit) {
  ProgramWriter entry;
  entry.add({.op = Op::save_entry_time});
  ProgramWriter exit;
  const Operand first = exit.attempt({.op = Op::read_duration, .a = kRsp});
  exit.event(1, 2, 0, [&] { exit.put_words({first, exit.attempt({.op = Op::read_duration, .a = kRsp})}); });
  const Function timed = function({runner_.add_frame({9, entry.shared(), exit.shared()})});
  constexpr uint64_t kScale = 1ULL << 30;  // so that the product needs more than 64 bits
  runner_.header().ns_per_tick = kScale << 32;

  const uint64_t before_entry = read_ticks();
  call(timed, 0);
  const uint64_t after_entry = read_ticks();
  const uint64_t before_return = read_ticks();
  run(timed.ret, key(0));
  const uint64_t after_return = read_ticks();
  const Words durations = events().at(0);
  EXPECT_EQ(durations[0], durations[1]);
  EXPECT_GE(durations[0], (before_return - after_entry) * kScale);
  EXPECT_LE(durations[0], (after_return - before_entry) * kScale);
}

TEST_F(Calls, AnUnknownReturnSiteIsAskedForBeforeAnythingElse) {
  const layout::Body tail = runner_.add({.probes = {{ProgramWriter().collect({kRdi}).shared()}},
                                         .exit = Exit{.kind = Exit::Kind::tail_call},
                                         .closes = f_.frames});
  call(f_, 10);
  EXPECT_EQ(run(tail, key(0)).attention, layout::kReturnSiteWanted);
  EXPECT_EQ(runner_.thread().wanted_return_site, kReturnSite.value);
  EXPECT_EQ(events(), Events{});

  probe_return_site();
  EXPECT_EQ(run(tail, key(0), 4).attention, 0);
  EXPECT_EQ(events(), Events{{4}});
  arrive_at_return_site();
  arrive_at_return_site();
  EXPECT_EQ(events(), (Events{{1, 10, 1, kResult}}));
}

TEST_F(Calls, WithoutAReturnSiteTheReturnProgramRunsAtOnce) {
  runner_.header().unattended = 1;
  call(f_, 10);
  EXPECT_EQ(run(f_.tail, key(0)).attention, 0);
  runner_.header().unattended = 0;
  layout::note_return_site(runner_.header(), kReturnSite, false);
  call(f_, 11);
  EXPECT_EQ(run(f_.tail, key(0)).attention, 0);
  EXPECT_EQ(events(), (Events{{1, 10, 0, kResult}, {1, 11, 0, kResult}}));
}

TEST_F(Calls, AChainOfTailCallsCompletesInnermostFirst) {
  probe_return_site();
  for (const auto& [callee, argument] : {std::pair{&f_, 10U}, {&g_, 20U}, {&f_, 30U}}) {
    call(*callee, argument);
    run(callee->tail, key(0));
  }
  call(f_, 40);
  run(f_.ret, key(0));
  arrive_at_return_site();
  EXPECT_EQ(events(), (Events{{1, 40, 1, kResult},
                              {1, 30, 1, kResult},
                              {2, 20, 1, kResult},
                              {3, kMissing, 1, kResult},
                              {1, 10, 1, kResult}}));
}

TEST_F(Calls, EndlessTailCallsStillReturnOnceEach) {
  constexpr uint64_t kCalls = 1000;
  probe_return_site();
  for (uint64_t number = 0; number < kCalls; number++) {
    call(f_, number);
    run(f_.tail, key(0));
  }
  arrive_at_return_site();
  Events expected;
  for (uint64_t number = layout::kMaxTailChain; number < kCalls; number++)
    expected.push_back({1, number, 0, kResult});
  for (uint64_t number = layout::kMaxTailChain; number-- > 0;) expected.push_back({1, number, 1, kResult});
  EXPECT_EQ(events(), expected);
}

TEST_F(Calls, AbandonedTailCallsNeverComplete) {
  probe_return_site();
  call(f_, 10);
  run(f_.tail, key(0));
  run(runner_.add({.discards_tail_calls = true}), key(0) + 8);
  arrive_at_return_site();

  // A handler of an exception made a call, and then jumped to the return site.
  call(f_, 11);
  run(f_.tail, key(0));
  word_at(key(0)) = 0x50'0000;
  arrive_at_return_site();
  EXPECT_EQ(events(), Events{});
  EXPECT_EQ(runner_.slot().as<layout::SlotHead>().frames.pending, 0U);
}

TEST_F(Calls, AJumpIsAnExitOnlyIfItLeaves) {
  runner_.header().unattended = 1;
  const auto leaves = [&](const Exit& exit, uint64_t rdi, uint64_t flags = 0x202) {
    run(runner_.add({.exit = exit, .closes = f_.frames}, {.flags = true}), key(0), rdi, flags);
    return !events().empty();
  };
  const Exit if_less{.kind = Exit::Kind::conditional_tail_call, .condition_code = 0xc};
  EXPECT_TRUE(leaves(if_less, 0, 0xa02));
  EXPECT_FALSE(leaves(if_less, 0, 0xa82));

  Exit indirect{.kind = Exit::Kind::indirect_jump,
                .operand = {.base = Register::rdi},
                .own_code = {{RuntimeAddress(0x100), RuntimeAddress(0x200)},
                             {RuntimeAddress(0x800), RuntimeAddress(0x900)}}};
  for (const uint64_t target : {0xffU, 0x100U, 0x200U, 0x900U}) EXPECT_TRUE(leaves(indirect, target));
  for (const uint64_t target : {0x101U, 0x1ffU, 0x800U}) EXPECT_FALSE(leaves(indirect, target));

  const Words table = {0x150, 0x300};
  indirect.operand = {
      .index = Register::rdi, .scale = 8, .displacement = address_of(table.data()), .in_memory = true};
  EXPECT_FALSE(leaves(indirect, 0));
  EXPECT_TRUE(leaves(indirect, 1));
  EXPECT_FALSE(leaves(indirect, 1ULL << 55));
}

}  // namespace
}  // namespace weft::codegen
