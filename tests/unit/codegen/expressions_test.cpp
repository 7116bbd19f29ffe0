// Native code and the interpreter agree on random probes.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <bit>
#include <map>

#include "codegen/runner/body_runner.h"
#include "error/catalogue.h"
#include "lang/compiler.h"
#include "lang/interpreter.h"
#include "lang/ir_printer.h"
#include "lang/random_expressions.h"
#include "lang/random_state.h"
#include "trace/aggregate_rows.h"

namespace weft::codegen {
namespace {

using testing::RandomExpressions;
using testing::Sample;
using trace::ValueStatus;

constexpr size_t kProbes = 100;
constexpr size_t kHitsPerProbe = 12;

std::string random_probe(RandomExpressions& random) {
  std::string text = "f";
  const auto add = [&](std::string_view before, bool integer) {
    const int depth = static_cast<int>(random.below(4));
    text.append(before).append(integer ? random.integer(depth) : random.any(depth));
  };
  const auto add_string = [&](std::string_view before) {
    text += before;
    if (random.below(2) == 0) return void(text += "str(text)");
    add("str(text, ", true);
    text += ")";
  };
  if (random.below(2) == 0) add(" if ", false);
  add(" { collect ", false);
  for (size_t more = random.below(4); more > 0; more--) add(", ", false);
  if (random.below(4) == 0) text += ", *q";
  if (random.below(4) == 0) add_string(", ");
  if (random.below(4) == 0) add_string(", \"abab\" == ");
  if (random.below(4) == 0) {
    add("; set $kept = ", false);
    text += "; collect $kept";
  }
  if (random.below(2) == 0) {
    add("; sum ", true);
    if (random.below(3) != 0) {
      add(" by ", false);
      if (random.below(3) == 0) add_string(", ");
    }
  }
  return text + " }";
}

// Each value's status, and its bytes if it has any. The rest of a record may hold anything.
std::vector<Bytes> values_in(ByteView record, const trace::Schema& schema) {
  std::vector<Bytes> values;
  for (const trace::Field& field : schema.fields) {
    const trace::Slot& slot = field.slot;
    const ValueStatus status =
        slot.status_offset ? *read_at<ValueStatus>(record, *slot.status_offset) : slot.status;
    values.push_back({static_cast<uint8_t>(status)});
    if (status > ValueStatus::truncated) continue;
    const TailSpan span = slot.encoding == trace::Encoding::bytes ? TailSpan{slot.offset, slot.size}
                                                                  : *read_at<TailSpan>(record, slot.offset);
    append(values.back(), slice(record, span.offset, span.size).value());
  }
  return values;
}

class RandomProbes : public ::testing::TestWithParam<uint64_t> {
 protected:
  // By schema and key: the count, the sum and the buckets.
  using Totals = std::map<std::pair<uint32_t, Bytes>, std::tuple<uint64_t, uint64_t, std::vector<uint64_t>>>;

  void SetUp() override {
    ASSERT_EQ(mprotect(pages_.bytes().data() + kPageSize, kPageSize, PROT_NONE), 0);
    scope_.parameter_list.push_back(
        testing::in_register("text", trace::pointer_to(trace::char_type()), Register::r9));
    machine_.read_byte = [this](uint64_t address) -> std::optional<uint8_t> {
      if (address - page_address() >= kPageSize) return std::nullopt;
      return pages_.bytes()[address - page_address()];
    };
  }

  [[nodiscard]] uint64_t page_address() const { return reinterpret_cast<uint64_t>(pages_.bytes().data()); }

  // What does not fit in the readable page is left out.
  uint64_t store(size_t offset, ByteView bytes) {
    std::ranges::copy(bytes.first(std::min(bytes.size(), kPageSize - offset)),
                      pages_.bytes().data() + offset);
    return page_address() + offset;
  }

  uint64_t sometimes_bad(uint64_t pointer) {
    const uint64_t bad[] = {
        0, 8, page_address() + kPageSize, uint64_t{1} << 47, 0xdead'beef'0000'0000, 0xffff'8000'0000'0000};
    return random_.below(3) == 0 ? bad[random_.below(std::size(bad))] : pointer;
  }

  uint64_t store_text() {
    std::string text;
    for (size_t pairs = random_.below(2) == 0 ? 2 : random_.below(140); pairs > 0; pairs--)
      text += random_.below(8) == 0 ? "1'" : "ab";
    const size_t offset = random_.below(3) == 0 ? kPageSize - 1 - random_.below(20) : 1024 + random_.below(8);
    return store(offset, as_bytes({text.c_str(), text.size() + 1}));
  }

  ThreadRegisters draw_state() {
    ThreadRegisters registers;
    for (uint64_t& value : registers.general) value = random_.bits();
    registers[Register::rsp] = runner_.stack_pointer();
    registers[Register::r9] = sometimes_bad(store_text());
    registers[Register::rdi] = store(0, bytes_of(random_.sample()));
    const size_t offset = random_.below(3) == 0 ? kPageSize - random_.below(sizeof(Sample)) : 512;
    registers[Register::rsi] = sometimes_bad(store(offset, bytes_of(random_.sample())));
    const auto single = std::bit_cast<uint32_t>(static_cast<float>(random_.real()));
    registers.vectors[0] = {random_.below(4) == 0 ? random_.bits() : std::bit_cast<uint64_t>(random_.real()),
                            1};
    registers.vectors[1] = {random_.below(4) == 0 ? random_.bits() : single | random_.bits() << 32, 2};
    machine_.registers = registers.general;
    machine_.vectors = registers.vectors;
    return registers;
  }

  void check_probe(const lang::CompiledProbe& compiled) {
    const ir::Program& program = compiled.sites[0].program;
    SCOPED_TRACE(ir::to_text(program));
    const layout::Body body = runner_.add(program);
    uint64_t faults = 0;
    for (size_t hit = 0; hit < kHitsPerProbe; hit++) {
      const ThreadRegisters registers = draw_state();
      const ir::Effects expected = ir::interpret(program, machine_);
      ASSERT_EQ(runner_.run(body, registers).registers, registers);
      const std::vector<Bytes> records = runner_.take_records();
      ASSERT_EQ(records.size(), expected.events.size());
      if (!records.empty()) {
        const trace::Schema& schema = *std::ranges::find(
            compiled.new_schemas, read_at<RecordHeader>(records[0], 0)->schema + 0, &trace::Schema::id);
        ASSERT_EQ(values_in(records[0], schema), values_in(expected.events[0], schema));
        events_++;
      }
      faults += expected.faults;
      ASSERT_EQ(runner_.counters(program.probe).faults, faults);
      for (const ir::AggregateUpdate& update : expected.updates) {
        const auto& aggregation =
            *std::ranges::find(program.aggregations, update.schema, &trace::Aggregation::schema);
        auto& [count, sum, buckets] = totals_[{update.schema, update.key}];
        trace::AggregateRow row = row_of_one_hit(aggregation, update.value, update.bucket);
        if (count != 0) merge_row(aggregation, row, {.count = count, .value = sum, .buckets = buckets});
        std::tie(count, sum, buckets) = std::tie(row.count, row.value, row.buckets);
      }
    }
    faults_ += faults;
    Totals found;
    for (const OwnedRow& row : runner_.rows())
      found[{row.schema, row.key}] = {row.count, row.value, row.buckets};
    ASSERT_EQ(found, totals_);
  }

  void check_probes(const std::function<std::string()>& make_text) {
    std::vector<lang::Probe> probes;
    while (probes.size() < kProbes) {
      const Result<lang::Probe> probe = lang::parse_probe(make_text());
      ASSERT_TRUE(probe) << message_of(probe.error());
      probes.push_back(*probe);
    }
    Result<lang::Compiler> compiler = lang::Compiler::create(probes, 0, 8);
    ASSERT_TRUE(compiler) << message_of(compiler.error());
    const symbols::CodeSite site;
    const lang::SiteContext place{&scope_, &site};
    compiler->find_types({{1, {&place, 1}}});
    for (uint32_t id = 1; id <= kProbes; id++) {
      SCOPED_TRACE(probes[id - 1].text);
      const Result<lang::CompiledProbe> compiled = compiler->compile(id, {&place, 1});
      ASSERT_TRUE(compiled) << message_of(compiled.error());
      ASSERT_NO_FATAL_FAILURE(check_probe(*compiled));
    }
    EXPECT_GT(events_, kProbes * kHitsPerProbe / 2);
    EXPECT_GT(faults_, 0);
  }

  RandomExpressions random_{GetParam(), false};
  testing::FakeScope scope_ = testing::sample_scope();
  Mapping pages_ = *Mapping::anonymous(2 * kPageSize);
  BodyRunner runner_;
  ir::Machine machine_;
  Totals totals_;
  size_t events_ = 0;
  size_t faults_ = 0;
};

TEST_P(RandomProbes, NativeCodeAgreesWithTheInterpreter) {
  check_probes([&] { return random_probe(random_); });
}

TEST_P(RandomProbes, MapsAndSpansAgreeWithTheInterpreter) {
  check_probes([&] { return testing::RandomState(random_, "text", false).probe(); });
  size_t entries = 0;
  EXPECT_TRUE(layout::for_each_entry(runner_.header().maps, runner_.pool(), [&](ByteView) { entries++; }));
  EXPECT_EQ(entries, machine_.maps.size());
  EXPECT_GT(entries, 8U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProbes, ::testing::Range<uint64_t>(1, 9));

}  // namespace
}  // namespace weft::codegen
