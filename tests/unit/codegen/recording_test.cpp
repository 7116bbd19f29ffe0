// The gate, the ring and the tables, through real bodies.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "base/clock.h"
#include "codegen/programs.h"
#include "layout/slot_layout.h"

namespace weft::codegen {
namespace {

using trace::AggregateKind;
using trace::NumberKind;

constexpr uint32_t kOwnerDied = 1U << 30;
constexpr RunnerOptions kSmallRing{.geometry = {.ring_size = layout::kMinRingSize}};

ir::Program collect_two() { return ProgramWriter().collect({kRdi, kRsi}).program; }

RunResult hit(BodyRunner& runner, const layout::Body& body, uint64_t rdi = 0, uint64_t rsi = 0) {
  return runner.run(body, with({{Register::rdi, rdi}, {Register::rsi, rsi}}));
}

TEST(Body, HasTheShapeThatTheKeeperExpects) {
  BodyRunner runner;
  const layout::Body body = runner.add(collect_two());
  EXPECT_TRUE(std::ranges::is_sorted(
      std::vector{body.code.begin, body.entry, body.check, body.epilogue, body.code.end}));

  runner.thread().attention = layout::kKeeperWaits;
  const ThreadRegisters before = with({{Register::rax, 5}, {Register::rsp, runner.stack_pointer()}});
  const RunResult result = runner.run(body, before);
  EXPECT_EQ(result.attention, layout::kKeeperWaits);
  EXPECT_EQ(result.registers, before);
}

// What `[extend rdi;] if (CONDITION != negated) skip; collect` does, by plain arithmetic.
struct GuardCase {
  ir::Instruction extension;
  ir::Instruction branch;
  uint64_t constant = 0;
  bool constant_first = false;

  [[nodiscard]] ir::Program program() const {
    ProgramWriter writer;
    ir::Instruction test = branch;
    test.a = extension.width == 8 ? kRdi : writer.compute(extension);
    test.b = Operand::constant(constant);
    if (constant_first) std::swap(test.a, test.b);
    test.label = writer.new_label();
    writer.add(test);
    writer.collect({kRdi}).bind(test.label);
    return writer.program;
  }

  [[nodiscard]] bool skips(uint64_t rdi) const {
    const unsigned unused = 64U - 8U * extension.width;
    uint64_t left = extension.op == Op::sign_extend
                        ? static_cast<uint64_t>(static_cast<int64_t>(rdi << unused) >> unused)
                        : rdi << unused >> unused;
    uint64_t right = constant;
    if (constant_first) std::swap(left, right);
    const auto [signed_left, signed_right] =
        std::pair(static_cast<int64_t>(left), static_cast<int64_t>(right));
    const std::array holds = {
        left == right, left != right, signed_left < signed_right, signed_left <= signed_right,
        left < right,  left <= right};
    return holds.at(static_cast<size_t>(branch.condition)) != branch.negated;
  }
};

TEST(Guard, SkipsExactlyTheHitsWhoseConditionIsFalse) {
  Words edges;
  for (const unsigned bit : {0U, 7U, 8U, 15U, 16U, 31U, 32U, 63U}) {
    const uint64_t power = uint64_t{1} << bit;
    edges.insert(edges.end(), {power - 1, power, 0 - power, 0 - power - 1});
  }
  BodyRunner runner;
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp,cert-msc32-c)
  size_t guarded = 0;
  for (int round = 0; round < 1500; round++) {
    const GuardCase test{{.op = random() % 2 == 0 ? Op::sign_extend : Op::zero_extend,
                          .a = kRdi,
                          .width = static_cast<uint8_t>(1U << random() % 4)},
                         {.op = Op::branch,
                          .condition = static_cast<ir::Condition>(random() % 6),
                          .negated = random() % 2 == 0},
                         edges[random() % edges.size()],
                         random() % 2 == 0};
    runner.forget_code();
    const layout::Body body = runner.add(test.program(), {.flags = true});
    guarded += body.prologue != body.entry ? 1U : 0U;
    for (const uint64_t rdi : edges) {
      hit(runner, body, rdi);
      ASSERT_EQ(runner.take_records().empty(), test.skips(rdi)) << "round " << round << ", rdi " << rdi;
    }
  }
  EXPECT_GT(guarded, 500U);
}

TEST(Gate, RunsOnlyHooksWhilePausedAndNothingOnceTheKeeperIsDead) {
  BodyRunner runner;
  ProgramWriter hook(0);
  hook.add({.op = Op::note_signal_mask, .a = kRdi});
  hook.add({.op = Op::note_libraries});
  const layout::Body body =
      runner.add({.probes = {{ProgramWriter().collect({kRdi}).shared()}, {hook.shared()}}});

  runner.header().paused = 1;
  EXPECT_EQ(hit(runner, body, 7).attention, layout::kLibrariesChanged);
  EXPECT_EQ(runner.thread().signal_mask, 7U);

  runner.header().paused = 0;
  runner.header().keeper = kOwnerDied;
  ASSERT_EQ(mprotect(runner.slot().head().data(), runner.slot().head().size(), PROT_NONE), 0);
  EXPECT_EQ(hit(runner, body, 8).attention, 0);
  ASSERT_EQ(mprotect(runner.slot().head().data(), runner.slot().head().size(), PROT_READ | PROT_WRITE), 0);
  EXPECT_TRUE(runner.take_records().empty());
}

TEST(Gate, AMutedThreadChangesNothingShared) {
  BodyRunner runner({.has_event_limit = true});
  ProgramWriter writer;
  writer.collect({kRdi});
  writer.add({.op = Op::set_variable, .a = kRdi, .index = 9});
  writer.add({.op = Op::note_libraries});
  writer.add({.op = Op::stop});
  const layout::Body body = runner.add(writer.program);
  runner.header().events_left = 5;

  runner.thread().muted = 1;
  EXPECT_EQ(hit(runner, body, 3).attention, 0);
  EXPECT_EQ(runner.header().events_left, 5);
  EXPECT_EQ(runner.header().variables[9] + runner.header().paused, 0U);

  runner.thread().muted = 0;
  EXPECT_EQ(hit(runner, body, 3).attention, layout::kStopWanted | layout::kLibrariesChanged);
  EXPECT_EQ(runner.header().variables[9], 3U);
  EXPECT_EQ(runner.header().paused, 1);
}

TEST(Ring, StampsRecordsAndShowsThemAtOnce) {
  BodyRunner runner;
  const layout::Body body = runner.add(collect_two());
  const uint64_t before = read_ticks();
  hit(runner, body, 1, 2);
  const uint64_t after = read_ticks();
  const std::vector<Bytes> records = runner.take_records();
  ASSERT_EQ(records.size(), 1U);
  const RecordHeader header = *read_at<RecordHeader>(records[0], 0);
  EXPECT_TRUE(before <= header.ticks && header.ticks <= after);
  EXPECT_EQ(words_of(records[0]), (Words{1, 2}));
}

TEST(Ring, EventsAndLossesAddUpToHits) {
  for (const uint64_t size : {layout::kMinRingSize, 5 * kPageSize, 131 * kPageSize}) {
    BodyRunner runner({.geometry = {.ring_size = size}});
    const layout::Body body = runner.add(collect_two());
    const bool has_larger_blocks = size > 128 * kPageSize;
    const uint64_t capacity = (size + (has_larger_blocks ? layout::kOwnBlocks * kPageSize : 0)) / 32;
    for (uint64_t round = 1; round <= 3; round++) {
      const uint64_t lost_before = runner.counters(1).lost_ring_full;
      for (uint64_t number = 0; number < capacity + 100; number++) hit(runner, body, number);
      const std::vector<Words> records = take_words(runner);
      EXPECT_EQ(records.size() + runner.counters(1).lost_ring_full - lost_before, capacity + 100);
      EXPECT_GE(records.size(), capacity * 3 / 4);
      EXPECT_LE(records.size(), capacity);
      for (size_t number = 0; number < records.size(); number++) ASSERT_EQ(records[number][0], number);
    }
  }
}

TEST(Ring, ReusesWarmBlocksWhileTheReaderKeepsUp) {
  const layout::SlotGeometry geometry{.ring_size = layout::kDefaultRingSize};
  BodyRunner runner({.geometry = geometry});
  const layout::Body body = runner.add(collect_two());
  Bytes records;
  for (uint64_t number = 0; number < 30000; number++) {
    hit(runner, body, number);
    if (number % 500 == 499) runner.ring().read(records, SIZE_MAX);
  }
  EXPECT_EQ(records.size(), 30000U * 32);
  const ByteView beyond = runner.pool().bytes().subspan(256 << 10, 128 << 10);
  EXPECT_EQ(std::ranges::count(beyond, 0), 128 << 10);
}

TEST(Ring, AReaderOnAnotherThreadGetsEachRecordOnceAndInOrder) {
  constexpr uint64_t kHits = 100000;
  BodyRunner runner(kSmallRing);
  const layout::Body body = runner.add(collect_two());
  std::atomic<bool> finished = false;
  Bytes records;
  std::thread reader([&] {
    while (!finished) ASSERT_FALSE(runner.ring().read(records, records.size() + 1000).corrupt);
  });
  for (uint64_t number = 1; number <= kHits; number++) hit(runner, body, number, ~number);
  finished = true;
  reader.join();
  EXPECT_TRUE(runner.ring().read(records, SIZE_MAX).caught_up);

  EXPECT_EQ(records.size() / 32 + runner.counters(1).lost_ring_full, kHits);
  uint64_t last = 0;
  for (size_t offset = 0; offset < records.size(); offset += 32) {
    const Words words = words_of(ByteView(records).subspan(offset, 32));
    ASSERT_GT(words[0], std::exchange(last, words[0]));
    ASSERT_EQ(words[1], ~words[0]);
  }
}

TEST(Ring, AThreadThatWaitsLosesNothingEvenIfOneHitOutgrowsTheRing) {
  constexpr size_t kProbes = 40;
  BodyRunner runner({.geometry = kSmallRing.geometry, .wait_when_full = true});
  ProgramWriter large;
  large.event(1, 300, 0, [&] { large.put_words({kRdi}); });
  const layout::Body crowded = runner.add({.probes = std::vector(kProbes, SiteProbe{large.shared()})});
  const layout::Body plain = runner.add(collect_two());
  size_t written = 0;
  size_t read = 0;
  for (uint64_t number = 0; number < 5000; number++) {
    const bool is_crowded = number % 701 == 0;
    written += is_crowded ? kProbes : 1;
    if ((hit(runner, is_crowded ? crowded : plain).attention & layout::kRingFull) == 0) continue;
    EXPECT_FALSE(layout::ring_has_room(runner.slot().head(), kSmallRing.geometry));
    read += runner.take_records().size();
    EXPECT_TRUE(layout::ring_has_room(runner.slot().head(), kSmallRing.geometry));
  }
  EXPECT_EQ(read + runner.take_records().size(), written);
  EXPECT_EQ(runner.counters(1).lost_ring_full, 0U);
}

TEST(Ring, AThreadThatWaitsLosesNothingWhenOthersHaveTheWholePool) {
  BodyRunner runner({.wait_when_full = true, .pool_size = 1 << 20});
  while (runner.pool().take(layout::owner_for(1), 1)) {
  }
  ProgramWriter large;
  large.event(1, 300, 0, [&] { large.put_words({kRdi}); });
  const layout::Body body = runner.add({.probes = std::vector(2, SiteProbe{large.shared()})});
  size_t read = 0;
  for (uint64_t number = 0; number < 100; number++) {
    if ((hit(runner, body).attention & layout::kRingFull) == 0) continue;
    EXPECT_FALSE(layout::ring_has_room(runner.slot().head(), runner.environment().geometry));
    read += runner.take_records().size();
    EXPECT_TRUE(layout::ring_has_room(runner.slot().head(), runner.environment().geometry));
  }
  EXPECT_EQ(read + runner.take_records().size(), 200U);
}

TEST(Ring, ABacklogLeavesPagesToOthersAndGivesAllBack) {
  BodyRunner runner({.geometry = {.ring_size = layout::kDefaultRingSize}, .pool_size = 2 << 20});
  const layout::Body body = runner.add(collect_two());
  const auto& pool = *reinterpret_cast<const layout::PoolHead*>(runner.pool().bytes().data());
  const int32_t free_before = pool.free_pages;
  while (runner.counters(1).lost_ring_full == 0) hit(runner, body);
  EXPECT_GT(pool.free_pages, free_before / 8);
  EXPECT_LT(pool.free_pages, free_before / 2);
  runner.take_records();
  EXPECT_GE(pool.free_pages, free_before - 16);  // the open block
}

TEST(Ring, AThreadWaitsForRoomWithoutATrap) {
  constexpr uint64_t kHits = 5000;
  BodyRunner runner({.geometry = kSmallRing.geometry, .wait_when_full = true, .really_waits = true});
  const layout::Body body = runner.add(collect_two());
  std::atomic<bool> has_ended = false;
  size_t read = 0;
  std::thread reader([&] {
    while (!has_ended) {
      if (std::atomic_ref(runner.header().has_waiters).exchange(0) != 0) read += runner.take_records().size();
      std::this_thread::yield();
    }
  });
  for (uint64_t number = 0; number < kHits; number++) hit(runner, body);
  has_ended = true;
  reader.join();
  EXPECT_EQ(read + runner.take_records().size(), kHits);
  EXPECT_GT(runner.thread().held_ticks, 0U);
}

TEST(Body, AWaitEndsWithTheKeeperAndKeepsTheRegisters) {
  BodyRunner runner({.really_waits = true});
  const layout::Body body = runner.add(ProgramWriter().aggregate({.schema = 3}).program, {.flags = true});
  runner.thread().attention = layout::kLibrariesChanged;
  runner.thread().sleeps_at_once = 1;
  std::thread keeper([&] {
    while (std::atomic_ref(runner.header().has_waiters).load() == 0) std::this_thread::yield();
    std::atomic_ref(runner.header().keeper).store(kOwnerDied);
  });
  ThreadRegisters before;
  std::iota(before.general.begin(), before.general.end(), 100);
  before[Register::rsp] = runner.stack_pointer();
  EXPECT_EQ(runner.run(body, before).registers.general, before.general);
  keeper.join();
}

TEST(Ring, ALimitGivesExactlyThatManyEvents) {
  BodyRunner runner({.has_event_limit = true});
  const layout::Body body =
      runner.add(ProgramWriter().collect({kRdi}).collect({kRsi}, 2).aggregate({.schema = 3}).program);
  runner.header().events_left = 3;
  EXPECT_EQ(hit(runner, body, 1, 2).attention, 0);
  EXPECT_EQ(hit(runner, body, 3, 4).attention, layout::kStopWanted);
  EXPECT_EQ(hit(runner, body, 5, 6).attention, 0);
  EXPECT_EQ(take_words(runner), (std::vector<Words>{{1}, {2}, {3}}));
  EXPECT_EQ(runner.rows().at(0).count, 2U);
  EXPECT_EQ(runner.counters(1).lost_ring_full, 0U);
}

// The same with and without a key.
OwnedRow total_of(AggregateKind kind, NumberKind number, const Words& values) {
  BodyRunner runner;
  ProgramWriter writer;
  writer.aggregate({.schema = 1, .kind = kind, .number = number}, kRdi);
  writer.aggregate({.schema = 2, .kind = kind, .number = number}, kRdi, {kRsi});
  const layout::Body body = runner.add(writer.program);
  for (const uint64_t value : values) hit(runner, body, value);
  const std::vector<OwnedRow> rows = runner.rows();
  EXPECT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows.at(0).count, values.size());
  EXPECT_EQ(std::tie(rows[0].count, rows[0].value, rows[0].buckets),
            std::tie(rows.at(1).count, rows[1].value, rows[1].buckets));
  return rows[0];
}

TEST(Tables, TotalIntegers) {
  const Words values = {5, 0 - 3ULL, 9, 2};
  EXPECT_EQ(total_of(AggregateKind::sum, NumberKind::signed_integer, values).value, 13U);
  EXPECT_EQ(total_of(AggregateKind::min, NumberKind::signed_integer, values).value, 0 - 3ULL);
  EXPECT_EQ(total_of(AggregateKind::max, NumberKind::signed_integer, values).value, 9U);
  EXPECT_EQ(total_of(AggregateKind::min, NumberKind::unsigned_integer, values).value, 2U);
  EXPECT_EQ(total_of(AggregateKind::max, NumberKind::unsigned_integer, values).value, 0 - 3ULL);
  EXPECT_EQ(total_of(AggregateKind::max, NumberKind::signed_integer, {0 - 7ULL}).value, 0 - 7ULL);
}

TEST(Tables, TotalFloats) {
  const auto total = [](AggregateKind kind, std::initializer_list<double> numbers) {
    Words values;
    for (const double number : numbers) values.push_back(std::bit_cast<uint64_t>(number));
    return std::bit_cast<double>(total_of(kind, NumberKind::floating, values).value);
  };
  EXPECT_EQ(total(AggregateKind::sum, {1.5, -0.25, 4}), 5.25);
  EXPECT_EQ(total(AggregateKind::min, {NAN, 3, 1.5, NAN, 2}), 1.5);
  EXPECT_EQ(total(AggregateKind::max, {-3, NAN, -1.5, -2}), -1.5);
}

TEST(Tables, HistogramsUsePowersOfTwo) {
  const Words values = {0, 1, 2, 3, 4, 1023, 1024, 0 - 1ULL};
  Words expected(kHistogramBuckets);
  for (const size_t bucket : {1U, 2U, 3U, 3U, 4U, 11U, 12U, 0U}) expected[bucket]++;
  EXPECT_EQ(total_of(AggregateKind::hist, NumberKind::signed_integer, values).buckets, expected);
  std::swap(expected.front(), expected.back());
  EXPECT_EQ(total_of(AggregateKind::hist, NumberKind::unsigned_integer, values).buckets, expected);
}

TEST(Tables, HistogramsKeepTheirSums) {
  EXPECT_EQ(total_of(AggregateKind::hist, NumberKind::signed_integer, {5, 0 - 7ULL, 100}).value, 98U);
  const auto of_floats = [](std::initializer_list<double> numbers) {
    Words values;
    for (const double number : numbers) values.push_back(std::bit_cast<uint64_t>(number));
    return total_of(AggregateKind::hist, NumberKind::floating, values);
  };
  EXPECT_EQ(std::bit_cast<double>(of_floats({0.5, 1.5, -4}).value), -2);
  Words expected(kHistogramBuckets);
  for (const size_t bucket : {0U, 0U, 1U, 1U, 1U, 1U, 2U, 2U, 3U, 12U, 64U, 64U}) expected[bucket]++;
  EXPECT_EQ(of_floats({-1e300, -0.5, -0.0, 0, 5e-324, 0.999, 1, 1.9, 3.7, 1024, 0x1p63, HUGE_VAL}).buckets,
            expected);
}

TEST(Tables, WithoutMemoryKeysAreDroppedUntilTheTablesAreEmptied) {
  constexpr uint64_t kKeys = 20000;
  BodyRunner runner({.pool_size = 256 << 10});
  const layout::Body body = runner.add(ProgramWriter().aggregate({.schema = 1}, {}, {kRdi}).program);
  std::vector<size_t> kept;
  for (int round = 0; round < 2; round++) {
    for (uint64_t key = 0; key < kKeys; key++) hit(runner, body, key);
    kept.push_back(runner.rows().size());
    const layout::TableBytes bytes = layout::copy_tables(runner.slot(), kPageSize);
    EXPECT_EQ(kept.back() + layout::read_dropped(bytes, *runner.tables().find(1)), kKeys);
    layout::empty_tables(runner.slot(), kPageSize);
  }
  EXPECT_GT(kept[0], 3000U);
  EXPECT_LT(kept[0], kKeys);
  EXPECT_EQ(kept[0], kept[1]);
}

TEST(Tables, AFullTableCountsWhatItDropsAndLeavesRoomForOthers) {
  constexpr uint64_t kKeys = 170000;
  BodyRunner runner;
  const layout::Body greedy = runner.add(ProgramWriter().aggregate({.schema = 1}, {}, {kRdi}).program);
  const layout::Body modest = runner.add(ProgramWriter().aggregate({.schema = 2}, {}, {kRdi}).program);
  for (uint64_t key = 0; key < kKeys; key++) hit(runner, greedy, key << 12);
  for (uint64_t key = 0; key < 3000; key++) hit(runner, modest, key % 1000);

  std::map<uint32_t, uint64_t> keys;
  for (const OwnedRow& row : runner.rows()) {
    ASSERT_EQ(words_of(row.key), Words{keys[row.schema]++ << (row.schema == 1 ? 12 : 0)});
    ASSERT_EQ(row.count, row.schema == 1 ? 1U : 3U);
  }
  const uint64_t dropped =
      layout::read_dropped(layout::copy_tables(runner.slot(), kPageSize), *runner.tables().find(1));
  EXPECT_GE(keys[1], 65536U);
  EXPECT_GT(dropped, 0U);
  EXPECT_EQ(keys[1] + dropped, kKeys);
  EXPECT_EQ(keys[2], 1000U);
}

}  // namespace
}  // namespace weft::codegen
