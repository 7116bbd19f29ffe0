#include "trace/file.h"

#include <gtest/gtest.h>
#include <zstd.h>

#include <deque>
#include <random>

#include "trace/framing.h"
#include "trace/test_items.h"

namespace weft::trace {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;

struct Collected final : Sink {
  Result<void> accept(const Item& item) override {
    items.push_back(item);
    if (auto* events = std::get_if<Events>(&items.back())) {
      append(records, events->records);
      events->records = {};
    }
    return {};
  }
  Result<void> finish() override {
    finished = true;
    return {};
  }

  std::vector<Item> items;
  Bytes records;
  bool finished = false;
  std::string outcome;  // "whole", or the name of the damage or of the error
};

Collected replay_path(const std::string& path) {
  Collected collected;
  const Result<Replay> result = replay_trace_file(path, collected);
  collected.outcome = !result ? result.error().name : result->damage ? result->damage->name : "whole";
  return collected;
}

Collected replay(std::string_view content) { return replay_path(MemoryFile(content).path()); }

std::string file_of(const std::vector<Item>& items) {
  const MemoryFile file;
  const auto writer = create_trace_file(file.path());
  for (const Item& item : items) EXPECT_TRUE((*writer)->accept(item));
  EXPECT_TRUE((*writer)->finish());
  return file.content();
}

std::string chunk_of(std::string_view content) {
  std::string frame(ZSTD_compressBound(content.size()), 0);
  frame.resize(ZSTD_compress(frame.data(), frame.size(), content.data(), content.size(), 1));
  const auto size = static_cast<uint32_t>(content.size());
  const ChunkHeader header{static_cast<uint32_t>(frame.size()), size, chunk_checksum(as_bytes(frame), size)};
  return std::string(as_text(bytes_of(header))) + frame;
}

// The content of all chunks, joined.
std::string content_of(std::string_view file) {
  std::string content;
  for (ByteReader reader(as_bytes(file.substr(sizeof(FileHeader)))); reader.remaining() != 0;) {
    const auto header = reader.read<ChunkHeader>();
    std::string part(header.content_size, 0);
    ZSTD_decompress(part.data(), part.size(), reader.take(header.stored_size).data(), header.stored_size);
    content += part;
  }
  return content;
}

const std::string kHeader("\x89WEFT\r\n\x1a\1\0\0\0", 12);
const Bytes kSampleRecords =
    joined({record(1100, 7, bytes_of(uint64_t{5})), record(1200, 7, as_bytes("a longer record")),
            record(1300, 7, bytes_of(UINT64_MAX))});

// What version-1.weft holds: every item and every field.
std::vector<Item> sample() {
  const TypeRef colour = make_type({.kind = TypeKind::enumeration,
                                    .name = "colour",
                                    .size = 4,
                                    .is_signed = true,
                                    .enumerators = {{"red", -2}}});
  const TypeRef text = make_type({.kind = TypeKind::structure,
                                  .is_incomplete = true,
                                  .text = Type::Text::libcxx_string,
                                  .members = {{"base", array_of(colour, 3), 64, 5, true, 24}}});
  const Field field{
      "o",      text, {Encoding::string, 16, 200, 14, ValueStatus::tail_call}, {{8, {.offset = 20}}},
      {{3, 9}}, true};
  const Error notice = error("some.notice", {{"number", -4},
                                             {"text", "words"},
                                             {"list", std::vector<std::string>{"a", ""}},
                                             {"none", std::vector<std::string>{}},
                                             {"errno", Errno{2}},
                                             {"hex", Hex{0xff}},
                                             {"excerpt", Excerpt{"f if", 2, 0}}});
  return {Run{"trace", {"./app", "a b"}, 42, {1000, 5000}, 77, 2.5},
          Probe{1, "f", "f { collect o }"},
          Schema{7, 1, "f.cold", 24, {field, plain_field("again", make_type(*colour))}},
          Symbol{3, RuntimeAddress(0x401000), {"inner", "outer"}, "app"},
          Events{42, 43, 3, kSampleRecords},
          Watermark{1400, {1500, 900 * kMillisecond}},
          Aggregate{{8, 1, 2, AggregateKind::hist, "n", NumberKind::unsigned_integer, true},
                    {{3, {1, 2}, 4, 5, {0, 6}}},
                    9},
          Summary{{2000, 6000},
                  {{1,
                    3,
                    4,
                    5,
                    6,
                    {{"f", "app", FileAddress(0x1230), Method::redirect, "f.c", 88, true}},
                    {{"g", "lib", FileAddress(0x50), error("some.reason")}}}},
                  {notice}}};
}

#define EXPECT_ALL(values, ...) EXPECT_TRUE(std::make_tuple values == std::make_tuple(__VA_ARGS__))

void expect_sample_schema(const Schema& schema) {
  EXPECT_ALL((schema.id, schema.probe, schema.function, schema.fixed_size), 7U, 1U, "f.cold", 24);
  const Field& field = schema.fields.at(0);
  EXPECT_ALL(
      (field.name, field.slot, field.inner_strings.at(0), field.optimised_out.at(0), field.is_duration), "o",
      Slot{Encoding::string, 16, 200, 14, ValueStatus::tail_call}, InnerString{8, {.offset = 20}},
      BitRange{3, 9}, true);
  EXPECT_ALL((field.type->is_incomplete, field.type->text), true, Type::Text::libcxx_string);
  const Member& base = field.type->members.at(0);
  EXPECT_ALL(
      (base.name, base.bit_offset, base.bit_size, base.is_base, base.virtual_base_slot, base.type->count),
      "base", 64U, 5U, true, 24U, 3U);
  const Type& colour = *base.type->element;
  EXPECT_ALL((colour.kind, colour.name, colour.size, colour.is_signed), TypeKind::enumeration, "colour", 4U,
             true);
  EXPECT_ALL((colour.enumerators.at(0).name, colour.enumerators.at(0).value), "red", -2);
  EXPECT_EQ(schema.fields.at(1).type.get(), &colour) << "equal types are stored once";
}

void expect_sample_summary(const Summary& summary) {
  const ProbeTotals& totals = summary.probes.at(0);
  EXPECT_ALL((summary.end.ticks, totals.probe, totals.events, totals.lost_ring_full, totals.lost_table_full,
              totals.faults),
             2000U, 1U, 3U, 4U, 5U, 6U);
  const Site& site = totals.sites.at(0);
  EXPECT_ALL(
      (site.function, site.module, site.address.value, site.method, site.file, site.line, site.inlined), "f",
      "app", 0x1230U, Method::redirect, "f.c", 88U, true);
  const SkippedSite& skipped = totals.skipped.at(0);
  EXPECT_ALL((skipped.function, skipped.module, skipped.address.value, skipped.reason.name), "g", "lib",
             0x50U, "some.reason");
  const Error& notice = summary.notices.at(0);
  using List = std::vector<std::string>;
  EXPECT_ALL((std::get<int64_t>(*notice.find("number")), std::get<std::string>(*notice.find("text")),
              std::get<List>(*notice.find("list")), std::get<List>(*notice.find("none")),
              std::get<Errno>(*notice.find("errno")).number, std::get<Hex>(*notice.find("hex")).value),
             -4, "words", List{"a", ""}, List{}, 2, 0xffU);
  const auto& excerpt = std::get<Excerpt>(*notice.find("excerpt"));
  EXPECT_ALL((excerpt.text, excerpt.offset, excerpt.length), "f if", 2U, 0U);
}

void expect_sample(const Collected& read) {
  EXPECT_EQ(read.outcome, "whole");
  ASSERT_EQ(read.items.size(), 8U);
  const auto& run = std::get<Run>(read.items[0]);
  EXPECT_ALL((run.subcommand, run.command.at(1), run.pid, run.start.ticks, run.start.nanoseconds,
              run.start_unix_ns, run.ticks_per_ns),
             "trace", "a b", 42, 1000U, 5000U, 77U, 2.5);
  const auto& probe = std::get<Probe>(read.items[1]);
  EXPECT_ALL((probe.id, probe.location, probe.text), 1U, "f", "f { collect o }");
  expect_sample_schema(std::get<Schema>(read.items[2]));
  const auto& symbol = std::get<Symbol>(read.items[3]);
  EXPECT_ALL((symbol.space, symbol.address.value, symbol.functions.at(1), symbol.module), 3U, 0x401000U,
             "outer", "app");
  const auto& events = std::get<Events>(read.items[4]);
  EXPECT_ALL((events.pid, events.tid, events.space, read.records), 42, 43, 3U, kSampleRecords);
  const auto& watermark = std::get<Watermark>(read.items[5]);
  EXPECT_ALL((watermark.ticks, watermark.clock.ticks), 1400U, 1500U);
  const auto& [action, rows, dropped] = std::get<Aggregate>(read.items[6]);
  EXPECT_ALL((action.schema, action.probe, action.action, action.kind, action.expression, action.number,
              action.is_duration, dropped),
             8U, 1U, 2U, AggregateKind::hist, "n", NumberKind::unsigned_integer, true, 9U);
  const AggregateRow& row = rows.at(0);
  EXPECT_ALL((row.space, row.key, row.count, row.value, row.buckets), 3U, Bytes{1, 2}, 4U, 5U,
             std::vector<uint64_t>{0, 6});
  expect_sample_summary(std::get<Summary>(read.items[7]));
}

TEST(TraceFile, KeepsEveryField) { expect_sample(replay(file_of(sample()))); }

// Never write this file again: it stands for the traces that people have kept.
TEST(TraceFile, OpensVersion1) { expect_sample(replay_path(VERSION_1_FILE)); }

TEST(TraceFile, RandomRecordsComeBackAsTheyWere) {
  std::mt19937_64 random(1);
  std::deque<Bytes> batches;
  std::vector<Item> items = {Schema{.id = 1, .fixed_size = 16}};
  Bytes all;
  for (int batch = 0; batch < 12; batch++) {
    Bytes& records = batches.emplace_back();
    const uint64_t most_words = batch % 3 == 0 ? 511 : 3;
    for (uint64_t count = random() % 600; count > 0; count--) {
      std::vector<uint64_t> words(random() % most_words);
      for (uint64_t& word : words) word = random() >> (random() % 2 * 60);
      append(records,
             record(random(), 1, {reinterpret_cast<const uint8_t*>(words.data()), words.size() * 8}));
    }
    append(all, records);
    items.emplace_back(Events{.records = records});
  }
  items.emplace_back(Summary{});
  const Collected read = replay(file_of(items));
  EXPECT_EQ(read.outcome, "whole");
  EXPECT_GT(all.size(), 1U << 20);
  EXPECT_TRUE(read.records == all);
}

TEST(TraceFile, CountersTakeFewBytes) {
  constexpr uint64_t kEvents = 20'000;
  std::mt19937_64 random(2);
  Bytes records;
  for (uint64_t index = 0, ticks = uint64_t{1} << 50; index < kEvents;
       index++, ticks += 30 + random() % 1000) {
    append(records, record(ticks, 1, bytes_of(std::array<uint64_t, 2>{index, random() % 1000})));
  }
  EXPECT_LE(file_of({Events{.records = records}}).size(), 6 * kEvents);
}

TEST(TraceFile, ACutFileGivesItsWholeChunks) {
  const std::string file = file_of(sample());
  EXPECT_EQ(replay("").outcome, "trace.empty");
  std::vector<size_t> item_counts;
  for (size_t size = 1; size < file.size(); size++) {
    const Collected read = replay(file.substr(0, size));
    ASSERT_EQ(read.outcome, "trace.cut_short") << size;
    ASSERT_TRUE(read.finished);
    if (item_counts.empty() || item_counts.back() != read.items.size())
      item_counts.push_back(read.items.size());
  }
  // Chunks end after the run, at the watermark, and before the summary.
  EXPECT_EQ(item_counts, (std::vector<size_t>{0, 1, 6, 7}));
}

TEST(TraceFile, NoChangedByteGoesUnnoticed) {
  const std::string file = file_of(sample());
  for (size_t offset = 0; offset < file.size(); offset++) {
    std::string changed = file;
    changed[offset] ^= 0x10;
    ASSERT_NE(replay(changed).outcome, "whole") << offset;
  }
  EXPECT_EQ(replay(file + file).outcome, "trace.corrupt");
}

TEST(TraceFile, SurvivesNonsenseUnderAGoodChecksum) {
  const std::string content = content_of(file_of(sample()));
  std::mt19937_64 random(3);
  int corrupt = 0;
  for (int round = 0; round < 1000; round++) {
    std::string changed = content;
    for (int change = 0; change < 3; change++)
      changed[random() % changed.size()] = static_cast<char>(random());
    const Collected read = replay(kHeader + chunk_of(changed));
    ASSERT_TRUE(read.finished);
    corrupt += read.outcome == "trace.corrupt" ? 1 : 0;
  }
  EXPECT_GT(corrupt, 100);
}

TEST(TraceFile, PassesOverWhatLaterVersionsAdd) {
  // Item 1000; a probe with id 4 and a field 15; an empty summary.
  const Collected read = replay(kHeader + chunk_of(std::string("\xc2\x3e\1x"
                                                               "\x12\4\x78\1\x08\4"
                                                               "\x4a\0",
                                                               12)));
  EXPECT_EQ(read.outcome, "whole");
  EXPECT_EQ(std::get<Probe>(read.items.at(0)).id, 4U);
}

TEST(TraceFile, RefusesRecordsThatDoNotFitTheirSchema) {
  const Events events{.records = kSampleRecords};
  EXPECT_EQ(replay(file_of({events, Summary{}})).outcome, "trace.corrupt");
  EXPECT_EQ(replay(file_of({Schema{.id = 7, .fixed_size = 32}, events, Summary{}})).outcome, "trace.corrupt");
}

TEST(TraceFile, RefusesTypesNestedWithoutEnd) {
  std::string content("\x1a\0", 2);
  for (unsigned inner = 0; inner < 2000; inner++) {
    content += {'\x1a', 3, '\x38', static_cast<char>(inner | 0x80), static_cast<char>(inner >> 7)};
  }
  EXPECT_EQ(replay(kHeader + chunk_of(content.substr(0, 2 + 5 * 900))).outcome, "trace.cut_short");
  EXPECT_EQ(replay(kHeader + chunk_of(content)).outcome, "trace.corrupt");
}

TEST(TraceFile, NamesWhatItCannotOpen) {
  EXPECT_EQ(replay("#!/bin/sh\n").outcome, "trace.not_a_trace");
  EXPECT_EQ(replay(std::string("\x89WEFT\r\n\x1a\3\0\0\0", 12)).outcome, "trace.newer_version");
  EXPECT_EQ(replay_path("/").outcome, "trace.cannot_read");
  EXPECT_EQ(replay_path("/no/such/file").outcome, "file.cannot_open");
}

TEST(TraceFile, AFullDiskIsNamedWithThePath) {
  const auto writer = create_trace_file("/dev/full");
  ASSERT_FALSE(writer);
  EXPECT_EQ(writer.error().name, "trace.disk_full");
  EXPECT_EQ(std::get<std::string>(*writer.error().find("path")), "/dev/full");
}

TEST(TraceFile, IsWrittenAsItGoesWithFewWatermarks) {
  const MemoryFile file;
  const auto writer = create_trace_file(file.path());
  ASSERT_TRUE((*writer)->accept(Schema{.id = 7}));
  for (uint64_t now = 1; now <= 5250; now++) {
    if (now == 5000) {
      ASSERT_TRUE((*writer)->accept(Events{.records = kSampleRecords}));
    }
    ASSERT_TRUE((*writer)->accept(Watermark{now, {now, now * kMillisecond}}));
  }
  const Collected read = replay(file.content());
  EXPECT_TRUE(read.records == kSampleRecords);
  EXPECT_LT(read.items.size(), 10U);
}

}  // namespace
}  // namespace weft::trace
