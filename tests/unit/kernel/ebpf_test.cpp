// Holds eBPF, run by the kernel, against the interpreter. The programs are attached to nothing, and read
// only this process's memory.
#include <bpf/bpf.h>
#include <sys/mman.h>

#include "kernel/probes/attachment.h"
#include "kernel/probes/maps.h"
#include "lang/fake_site.h"
#include "lang/random_expressions.h"
#include "lang/random_state.h"
#include "trace/aggregate_rows.h"

namespace weft::testing {
namespace {

namespace ebpf = codegen::ebpf;
using trace::AggregateKind;

constexpr std::array kWords = {Register::rdi, Register::rsi, Register::rdx, Register::rcx,
                               Register::rax, Register::r8,  Register::rbx, Register::r9};
constexpr size_t kMemorySize = 2 * kPageSize;

// Emulation is slow.
int rounds(int usual) { return std::getenv("WEFT_FEW_ROUNDS") != nullptr ? usual / 8 : usual; }

struct ExpectedRow {
  uint64_t count = 0;
  uint64_t value = 0;
  std::vector<uint64_t> buckets;

  friend bool operator==(const ExpectedRow&, const ExpectedRow&) = default;
};
using Rows = std::map<std::pair<uint32_t, Bytes>, ExpectedRow>;

void add_to_row(ExpectedRow& row, const trace::Aggregation& aggregation, uint64_t value, uint64_t bucket) {
  if (aggregation.kind == AggregateKind::avg || aggregation.kind == AggregateKind::quantiles) {
    trace::AggregateRow sum = row_of_one_hit(aggregation, value, bucket);
    if (row.count != 0)
      merge_row(aggregation, sum, {.count = row.count, .value = row.value, .buckets = row.buckets});
    row = {sum.count, sum.value, sum.buckets};
    return;
  }
  const bool is_signed = aggregation.number == trace::NumberKind::signed_integer;
  const bool is_less =
      is_signed ? static_cast<int64_t>(value) < static_cast<int64_t>(row.value) : value < row.value;
  const bool is_first = row.count++ == 0;
  if (aggregation.kind == AggregateKind::sum) row.value += value;
  if (aggregation.kind == AggregateKind::min && (is_first || is_less)) row.value = value;
  if (aggregation.kind == AggregateKind::max && (is_first || !is_less)) row.value = value;
  if (aggregation.kind != AggregateKind::hist) return;
  row.value += value;
  row.buckets.resize(kHistogramBuckets);
  row.buckets[is_signed && static_cast<int64_t>(value) < 0 ? 0 : 1 + std::bit_width(value)]++;
}

class Ebpf : public FakeSite {
 protected:
  // An unreadable page follows the memory.
  Ebpf() : pages(*Mapping::anonymous(kMemorySize + kPageSize)) {
    std::ranges::fill(pages.bytes(), 0);
    mprotect(&pages.bytes()[kMemorySize], kPageSize, PROT_NONE);
    machine.read_byte = [this](uint64_t address) {
      return read_at<uint8_t>(pages.bytes().first(kMemorySize), address - address_at(0));
    };
    scope = sample_scope();
    scope.parameter_list.push_back(in_register("t", trace::pointer_to(trace::char_type()), Register::r9));
  }

  void SetUp() override {
    const Result<void> allowed = kernel::check_bpf_rights();
    if (!allowed) GTEST_SKIP() << message_of(allowed.error());
  }

  uint64_t address_at(size_t offset) { return reinterpret_cast<uintptr_t>(pages.bytes().data()) + offset; }

  uint64_t place(size_t offset, ByteView bytes) {
    std::ranges::copy(bytes, pages.bytes().subspan(offset).begin());
    return address_at(offset);
  }

  // `q` is sometimes null, and sometimes half unreadable. `t` may cross a page, or run into the end.
  void shuffle_state() {
    for (const Register name : kWords) reg(name) = random.bits();
    reg(Register::rdi) = place(64, bytes_of(random.sample()));
    const uint64_t others[] = {0, address_at(kMemorySize - 32), place(256, bytes_of(random.sample()))};
    reg(Register::rsi) = others[std::min<size_t>(random.below(5), 2)];
    constexpr size_t kLengths[] = {0, 1, 3, 7, 8, 9, 255, 256, 257, 300};
    std::string text(kLengths[random.below(std::size(kLengths))], 'a');
    if (!text.empty() && random.below(4) == 0) text[random.below(text.size())] = '\xe9';
    if (random.below(4) != 0) text += '\0';
    const size_t offsets[] = {kMemorySize - text.size(), kPageSize - 2, 1024};
    reg(Register::r9) = random.below(10) == 0 ? 0 : place(offsets[random.below(3)], as_bytes(text));
  }

  Result<Descriptor> load(const ir::Program& program, kernel::ProbeMaps& maps) {
    WEFT_TRY(maps.provide_for(program, 4 * kPageSize));
    const uint32_t frame_size = WEFT_TRY(ebpf::frame_size(program));
    const Descriptor frames = WEFT_TRY(kernel::ProbeMaps::create_frames(frame_size, 1));
    ebpf::ProgramSetup environment = maps.environment();
    environment.words.assign(kWords.begin(), kWords.end());
    environment.frames = frames.get();
    maps.control().is_active = 1;
    return kernel::load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, WEFT_TRY(ebpf::compile(program, environment)));
  }

  void hit(const Descriptor& program) {
    std::vector<uint64_t> words(kWords.size());
    std::ranges::transform(kWords, words.begin(), [&](Register name) { return reg(name); });
    bpf_test_run_opts run{.sz = sizeof run, .ctx_in = words.data(), .ctx_size_in = 8 * kWords.size()};
    ASSERT_EQ(bpf_prog_test_run_opts(program.get(), &run), 0);
  }

  static std::vector<Bytes> take_events(kernel::ProbeMaps& maps) {
    std::vector<Bytes> events;
    maps.read_events([&](ebpf::EventPrefix thread, Bytes& record) {
      EXPECT_EQ(thread.pid, getpid());
      EXPECT_EQ(thread.tid, gettid());
      std::fill_n(record.begin(), sizeof(RecordHeader::ticks), 0);
      events.push_back(record);
    });
    return events;
  }

  static Rows rows_in(const kernel::ProbeMaps& maps) {
    Rows rows;
    const Result<std::vector<trace::Aggregate>> tables = maps.read_tables();
    for (const trace::Aggregate& table : *tables)
      for (const trace::AggregateRow& row : table.rows)
        rows[{table.aggregation.schema, row.key}] = {row.count, row.value, row.buckets};
    return rows;
  }

  void expect_agreement(const std::string& text, int hits) {
    SCOPED_TRACE(text);
    const ir::Program program = compile(text).sites[0].program;
    Result<kernel::ProbeMaps> maps = kernel::ProbeMaps::create();
    const Result<Descriptor> loaded = load(program, *maps);
    ASSERT_TRUE(loaded) << message_of(loaded.error());
    machine.variables.clear();
    machine.maps.clear();
    Rows rows;
    uint64_t faults = 0;
    for (int round = 0; round < std::max(rounds(hits), 20); round++) {
      shuffle_state();
      const ir::Effects effects = ir::interpret(program, machine);
      hit(*loaded);
      ASSERT_EQ(take_events(*maps), effects.events);
      faults += effects.faults;
      for (const auto& [schema, key, value, bucket] : effects.updates)
        add_to_row(rows[{schema, key}],
                   *std::ranges::find(program.aggregations, schema, &trace::Aggregation::schema), value,
                   bucket);
    }
    EXPECT_TRUE(rows_in(*maps) == rows);
    size_t entries = 0;
    for (const ir::MapContents& map : maps->read_maps()) entries += map.entries.size();
    EXPECT_EQ(entries, machine.maps.size());
    EXPECT_EQ(maps->control().probes[1].faults, faults);
    for (const auto& [index, value] : machine.variables) EXPECT_EQ(maps->control().variables[index], value);
  }

  std::string refusal_in_kernel(const std::string& text) {
    Result<kernel::ProbeMaps> maps = kernel::ProbeMaps::create();
    const Result<Descriptor> loaded = load(compile(text).sites[0].program, *maps);
    return loaded ? "accepted" : loaded.error().name;
  }

  Mapping pages;
  RandomExpressions random{20240607, false, false};
};

TEST_F(Ebpf, RandomExpressionsAgreeWithTheInterpreter) {
  for (int round = 0; round < rounds(400) && !HasFailure(); round++) {
    std::string text = "kernel:f if " + random.integer(1 + round % 3);
    text += " { collect " + random.integer(1 + round % 5);
    text += ", " + random.integer(3);
    expect_agreement(text + "; set $x = $x * 3 + (" + random.integer(2) + ") }", 20);
  }
}

TEST_F(Ebpf, RandomAggregationsAgreeWithTheInterpreter) {
  for (int round = 0; round < rounds(40) && !HasFailure(); round++) {
    constexpr const char* kActions[] = {"sum ", "min ", "max ", "hist "};
    constexpr const char* kKeys[] = {"", " by b & 3", "", " by t, q->small", ""};
    const std::string value = random.integer(2);
    expect_agreement("f { count; " + (kActions[round % 4] + value) + kKeys[round % 5] + " }", 100);
  }
}

TEST_F(Ebpf, RandomMapsAndSpansAgreeWithTheInterpreter) {
  most_variables = 8;
  for (int round = 0; round < rounds(120) && !HasFailure(); round++)
    expect_agreement(RandomState(random, "t", true).probe(), 60);
}

TEST_F(Ebpf, SignedDivisionIsRightAtItsEdges) {
  expect_agreement("f { collect k / n, k % n, k / -1, k % -1, n / h, n % h, k / 7, k % -7, m / b, k / p->l }",
                   3000);
}

TEST_F(Ebpf, StringsAndMemoryAgreeAtTheEdgesOfPages) {
  expect_agreement("f { collect t, str(t, b), str(t, 8), str(t, b & 3), *q, q->array, t }", 1000);
  expect_agreement(
      R"(f { collect t == "", t == "aaa", t != "aaaaaaaa", str(t, b & 7) == "aaa", str(t, 1) == "a" })",
      1000);
  expect_agreement("f if t == \"" + std::string(256, 'a') + "\" { count }", 200);
}

TEST_F(Ebpf, TextsWithALengthAgree) {
  const TypeRef text = shared({.kind = trace::TypeKind::structure,
                               .name = "text",
                               .size = 16,
                               .text = trace::Type::Text::pointer_then_length});
  const TermRef length =
      term(Term::Kind::bit_and, 0, {register_term(Register::rbx), term(Term::Kind::constant, 511)});
  scope.parameter_list.push_back(
      {"counted",
       text,
       {{Piece::Kind::value, 64, register_term(Register::r9)}, {Piece::Kind::value, 64, length}}});
  expect_agreement(R"(f { collect counted, counted == "a" })", 1000);
}

TEST_F(Ebpf, TheLargestProbesPassTheVerifierOrAreRefused) {
  std::string values = "t";
  for (int count = 1; count < 64; count++) values += ", t + " + std::to_string(count);
  expect_agreement("f { collect " + values + " }", 20);
  std::string actions;
  for (int count = 0; count < 32; count++) actions += count % 2 == 0 ? "hist k;" : "min p->l;";
  expect_agreement("f { " + actions + " }", 20);
  std::string choices = "0";
  for (int count = 0; count < 120; count++) choices += " + (k > " + std::to_string(count) + " ? 1 : p->i)";
  expect_agreement("f { collect " + choices + " }", 20);
  EXPECT_EQ(refusal_in_kernel("f if t == \"" + std::string(4000, 'a') + "\" { count }"), "ebpf.too_large");
}

TEST_F(Ebpf, FloatsAreRefusedByName) {
  for (const char* text :
       {"f if n > 1.5 { count }", "f { collect n * 1.5 }", "f { sum p->d }", "f { collect x }"})
    EXPECT_EQ(refusal_in_kernel(text), "ebpf.floating_point") << text;
}

TEST_F(Ebpf, AFullRingCountsWhatItLoses) {
  Result<kernel::ProbeMaps> maps = kernel::ProbeMaps::create();
  const Result<Descriptor> loaded = load(compile("f { collect k }").sites[0].program, *maps);
  for (int round = 0; round < 1000; round++) hit(*loaded);
  const uint64_t lost = maps->control().probes[1].lost_ring_full;
  EXPECT_GT(lost, 0U);
  EXPECT_EQ(take_events(*maps).size() + lost, 1000U);
}

TEST_F(Ebpf, NothingRunsAfterStop) {
  Result<kernel::ProbeMaps> maps = kernel::ProbeMaps::create();
  const Result<Descriptor> loaded = load(compile("f { collect k; stop }").sites[0].program, *maps);
  hit(*loaded);
  hit(*loaded);
  EXPECT_EQ(take_events(*maps).size(), 1U);
  EXPECT_EQ(maps->control().stop_wanted, 1U);
}

}  // namespace
}  // namespace weft::testing
