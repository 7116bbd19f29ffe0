#include "outputs/printer.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <deque>
#include <random>

#include "analysis/timeline.h"
#include "trace/file.h"
#include "trace/test_items.h"

namespace weft::outputs {
namespace {

using namespace trace;

constexpr uint64_t kSecond = 1'000'000'000;
const TypeRef kLong = integer_type(8, true);

// One probe whose records hold a long, in a run that starts at second 1 with two ticks to a nanosecond.
class Printing : public testing::Test {
 protected:
  void add_events(int32_t tid, std::initializer_list<uint64_t> ticks, ValueStatus status = {}) {
    Bytes& records = records_.emplace_back();
    for (const uint64_t tick : ticks) append(records, record(tick, 1, bytes_of(tick), status));
    items_.emplace_back(Events{7, tid, 0, records});
  }

  // By $caller; 0x10 and 0x20 are both in main.
  void add_table(AggregateKind kind, const std::vector<std::pair<uint64_t, AggregateRow>>& rows,
                 NumberKind number = {}) {
    items_.emplace_back(Symbol{0, RuntimeAddress(0x10), {"main"}});
    items_.emplace_back(Symbol{0, RuntimeAddress(0x20), {"main"}});
    items_.emplace_back(Schema{2, 1, "", 24, {plain_field("$caller", code_address_type())}});
    for (auto [caller, row] : rows) {
      row.key = record(0, 2, bytes_of(caller));
      items_.emplace_back(Aggregate{
          {2, 1, static_cast<uint32_t>(kind), kind, kind == AggregateKind::count ? "" : "n", number}, {row}});
    }
  }

  std::string print(Format format, bool print_results = true) {
    const MemoryFile results;
    const MemoryFile notices;
    const auto printer = make_printer({format, results.descriptor(), notices.descriptor(), print_results});
    for (const Item& item : items_) EXPECT_TRUE(printer->accept(item));
    before_finish_ = results.content();
    EXPECT_TRUE(printer->finish());
    notices_ = notices.content();
    return results.content();
  }

  std::vector<Item> items_ = {trace::Run{.start = {0, kSecond}, .ticks_per_ns = 2}, Probe{1, "app!f"},
                              Schema{1, 1, "f", 24, {plain_field("n", kLong)}}};
  std::deque<Bytes> records_;
  std::string before_finish_;
  std::string notices_;
};

TEST_F(Printing, MergesThreadsAsFarAsTheWatermark) {
  add_events(8, {20, 60});
  add_events(1234, {40});
  items_.emplace_back(Watermark{50, {kSecond, 2 * kSecond}});  // so a tick has lasted a whole nanosecond
  const std::string first =
      "       SECONDS      TID  PROBE  VALUES\n"
      "   0.000000020        8  app!f  n = 20\n"
      "   0.000000040     1234  app!f  n = 40\n";
  EXPECT_EQ(print(Format::text), first + "   0.000000060        8  app!f  n = 60\n");
  EXPECT_EQ(before_finish_, first);
  EXPECT_EQ(notices_, "weft: probe 1, app!f: 3 events; its losses and sites are not known\n");
}

TEST_F(Printing, OnlyDifferentThreadsShareATime) {
  add_events(8, {20, 20, 20, 40});
  add_events(9, {20, 40});
  EXPECT_EQ(print(Format::text),
            "       SECONDS      TID  PROBE  VALUES\n"
            "   0.000000010        8  app!f  n = 20\n"
            "   0.000000011        8  app!f  n = 20\n"
            "   0.000000012        8  app!f  n = 20\n"
            "   0.000000012        9  app!f  n = 20\n"
            "   0.000000020        8  app!f  n = 40\n"
            "   0.000000020        9  app!f  n = 40\n");
}

TEST_F(Printing, TimeGoesOnAfterTheCounterIsSetBack) {
  add_events(8, {2 * kSecond - 2});
  items_.emplace_back(Watermark{2 * kSecond - 4, {2 * kSecond, 2 * kSecond}});
  items_.emplace_back(Watermark{2 * kSecond - 4, {100, 3 * kSecond}});
  add_events(8, {300});
  EXPECT_EQ(print(Format::text),
            "       SECONDS      TID  PROBE  VALUES\n"
            "   0.999999999        8  app!f  n = 1999999998\n"
            "   2.000000100        8  app!f  n = 300\n");
}

TEST_F(Printing, JsonSaysWhatIsMissing) {
  add_events(8, {20});
  add_events(8, {10}, ValueStatus::optimised_out);  // time must not follow it backwards
  items_.emplace_back(Summary{.probes = {{1, 2, 3, 4, 5, {{"f", "app", FileAddress(0x1230)}}}}});
  EXPECT_EQ(
      print(Format::json),
      R"({"type":"event","time_ns":1000000010,"pid":7,"tid":8,"probe":"app!f","function":"f","values":{"n":20}})"
      "\n"
      R"({"type":"event","time_ns":1000000011,"pid":7,"tid":8,"probe":"app!f","function":"f",)"
      R"("values":{"n":null},"missing":{"n":"optimised out"}})"
      "\n"
      R"({"type":"probe","id":1,"probe":"app!f","events":2,"lost":7,"lost_ring_full":3,"lost_table_full":4,)"
      R"("faults":5,"unwound":0,"exact":true,"sites":[{"function":"f","address":"0x1230","method":"jump","module":"app"}],"skipped":[]})"
      "\n");
}

TEST_F(Printing, AFileGivesTheSameTimesAsItsRecording) {
  std::mt19937_64 random(4);
  for (uint64_t millisecond = 1; millisecond < 3000; millisecond++) {
    const uint64_t ticks = millisecond * 2'000'000;
    if (random() % 20 == 0) add_events(static_cast<int32_t>(random() % 3), {ticks - random() % 2'000'000});
    items_.emplace_back(Watermark{ticks - 2'000'000, {ticks, kSecond + ticks / 2 + random() % 5000}});
  }
  const MemoryFile file;
  const auto writer = create_trace_file(file.path());
  for (const Item& item : items_) ASSERT_TRUE((*writer)->accept(item));
  ASSERT_TRUE((*writer)->finish());
  const MemoryFile replayed;
  ASSERT_TRUE(replay_trace_file(file.path(), *make_printer({Format::json, replayed.descriptor()})));
  EXPECT_GT(replayed.content().size(), 10'000U);
  EXPECT_EQ(replayed.content(), print(Format::json));
}

TEST_F(Printing, RowsMergeByWhatTheirKeysReadAs) {
  add_table(AggregateKind::count, {{0x10, {.count = 3}}, {0x30, {.count = 5}}, {0x20, {.count = 9}}});
  add_table(AggregateKind::min,
            {{0x10, {.count = 1, .value = 2}}, {0x20, {.count = 1, .value = UINT64_MAX}}});
  add_table(AggregateKind::sum, {{0x10, {.count = 1, .value = 2}}});
  add_table(AggregateKind::sum, {{0x20, {.count = 1, .value = std::bit_cast<uint64_t>(0.5)}}},
            NumberKind::floating);
  items_.emplace_back(Summary{});
  EXPECT_EQ(print(Format::text),
            "app!f: count by $caller\n  count  $caller\n     12  main\n      5  0x30\n\n"
            "app!f: sum n by $caller\n  sum  $caller\n  2.5  main\n\n"
            "app!f: min n by $caller\n  min  $caller\n   -1  main\n");
  EXPECT_TRUE(
      print(Format::json)
          .starts_with(
              R"({"type":"aggregate","probe":"app!f","action":"count","expression":null,"keys":["$caller"],)"
              R"("rows":[{"key":["main"],"value":12},{"key":["0x30"],"value":5}],"dropped":0,"probe_id":1,"exact":true})"));
}

TEST_F(Printing, Histograms) {
  add_table(AggregateKind::hist, {{0x10, {.count = 21, .buckets = {0, 0, 1, 0, 20}}},
                                  {0x20, {.count = 20, .buckets = {0, 0, 0, 0, 20}}}});
  // Without a summary, nothing says that the hits are the source's.
  EXPECT_EQ(print(Format::text),
            "app!f: hist n by $caller (not exact)\n  41 hits with $caller = main\n"
            "         1   1 |#\n"
            "    2 .. 3   0 |\n"
            "    4 .. 7  40 |" +
                std::string(40, '#') + "\n");
  EXPECT_NE(
      print(Format::json).find(R"("value":[{"low":1,"high":1,"count":1},{"low":4,"high":7,"count":40}])"),
      std::string::npos);
}

TEST_F(Printing, AnAggregationWithoutHitsStillHasItsRow) {
  items_.emplace_back(Schema{2, 1});
  items_.emplace_back(Aggregate{{2, 1, 0, AggregateKind::count}});
  items_.emplace_back(Aggregate{{2, 1, 1, AggregateKind::max, "n"}});
  const std::string json = print(Format::json);
  EXPECT_NE(json.find(R"("expression":null,"keys":[],"rows":[{"key":[],"value":0}])"), std::string::npos);
  EXPECT_NE(json.find(R"("expression":"n","keys":[],"rows":[{"key":[],"value":null}])"), std::string::npos);
}

TEST_F(Printing, WithoutResultsOnlyTheSummaryIsPrinted) {
  add_events(8, {20});
  ProbeTotals totals{1, 1, 2, 0, 0, std::vector<Site>(6, {"f"})};
  totals.sites.push_back({.function = "tiny\033", .method = Method::trap});
  totals.skipped.assign(2,
                        {.function = "g", .reason = error("file.too_large", {{"path", "p"}, {"limit", 1}})});
  items_.emplace_back(Summary{.probes = {totals}, .notices = {error("output.closed")}});
  EXPECT_EQ(print(Format::text, false), "");
  EXPECT_EQ(notices_,
            "weft: probe 1, app!f: 1 event, 2 lost, 0 faults, 7 sites (not exact)\n"
            "weft:   not exact: hits are missing at the sites that were skipped, 2 in all. See the reason "
            "for each of them.\n"
            "weft:   sites: 6 by jump, 1 by trap\n"
            "weft:   a trap stops its thread for about 20 us a hit, and 1 site had one: tiny\\033\n"
            "weft:   skipped 2 sites (g, g): p is larger than the limit of 1 bytes.\n"
            "weft:   lost 2 events to a full ring: raise --buffer or --memory, record with -o FILE, add a "
            "condition, or "
            "use --on-full wait\n"
            "weft: the output was closed by its reader.\n");
  EXPECT_TRUE(print(Format::json, false).starts_with(R"({"type":"probe")"));
  EXPECT_TRUE(notices_.starts_with(R"({"type":"notice")"));
}

TEST_F(Printing, FailuresToWriteAreNamed) {
  add_events(8, {20});
  const auto failure_on = [&](const Descriptor& results) {
    const auto printer = make_printer({Format::json, results.get()});
    for (const Item& item : items_) EXPECT_TRUE(printer->accept(item));
    const Result<void> finished = printer->finish();
    return finished ? "" : finished.error().name;
  };
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  close(ends[0]);
  std::signal(SIGPIPE, SIG_IGN);
  EXPECT_EQ(failure_on(Descriptor(ends[1])), "output.closed");
  EXPECT_EQ(failure_on(*Descriptor::open("/dev/full", O_WRONLY)), "output.cannot_write");
}

TEST(Timeline, AStalledWatermarkHoldsOnlySoMuch) {
  size_t released = 0;
  analysis::Timeline timeline([&](const analysis::Event&) { released++; }, 10'000);
  for (uint64_t ticks = 10; ticks < 1010; ticks++) timeline.add({.tid = 1, .records = record(ticks, 1, {})});
  EXPECT_GT(released, 900U);
  EXPECT_FALSE(timeline.lost_order());
  timeline.add({.tid = 2, .records = record(5, 1, {})});
  timeline.finish(std::nullopt);
  EXPECT_EQ(released, 1001U);
  EXPECT_TRUE(timeline.lost_order());
}

std::string caret(std::string text, uint32_t offset, uint32_t length) {
  const std::string lines =
      format_error(error("x", {{"at", Excerpt{std::move(text), offset, length}}}), Format::text);
  return lines.substr(lines.find('\n') + 1);
}

TEST(Errors, TheCaretStandsUnderItsText) {
  EXPECT_EQ(caret("f if qty > 1", 5, 3), "    f if qty > 1\n         ^~~\n");
  EXPECT_EQ(caret("f if", 99, 1), "    f if\n        ^\n");
  EXPECT_EQ(caret("one\r\n\té日 x\r\nthree", 12, 99), "     é日 x\n         ^\n");
  const std::string context(60, 'a');
  EXPECT_EQ(caret(std::string(5000, 'a') + "!" + std::string(5000, 'a'), 5000, 1),
            "    ..." + context + "!" + context.substr(1) + "...\n" + std::string(67, ' ') + "^\n");
}

TEST(Errors, JsonHasTheFields) {
  EXPECT_EQ(
      format_error(error("file.cannot_open", {{"path", "a\n"}, {"errno", Errno{ENOENT}}}), Format::json),
      R"({"type":"error","id":"bc5eb6a8-9754-4017-b1fb-6c987eb19eee","name":"file.cannot_open",)"
      R"("message":"cannot open a\n: No such file or directory. Check the path and its permissions.",)"
      R"("fields":{"path":"a\n","errno":"ENOENT"}})"
      "\n");
}

}  // namespace
}  // namespace weft::outputs
