#include "support/back_ends.h"

#include <algorithm>

#include "codegen/body.h"
#include "codegen/ebpf/program.h"
#include "support/checks.h"
#include "trace/records.h"

namespace weft::fuzz {
namespace {

constexpr uint64_t kMemoryBegin = 0x1000;
constexpr uint64_t kMemorySize = 0x10000;
constexpr RuntimeAddress kHeaderAddress(0x1000'0000);
constexpr RuntimeAddress kRuntimeAddress(0x1100'0000);
constexpr RuntimeAddress kBodyAddress(0x1200'0000);
constexpr RuntimeAddress kProbedAddress(0x1300'0000);

uint64_t sample_word(uint64_t index) {
  if (index % 8 == 5) return 0x6867'6665'6463'6261;
  return index % 8 == 7 ? index % 5 : kMemoryBegin + index * 296 % kMemorySize;
}

codegen::Environment x86_environment() {
  codegen::Environment environment{
      .geometry = {.ring_size = 1 << 20, .keyed_tables = true, .call_frames = true},
      .shared_header = kHeaderAddress};
  static const auto kRuntime = must(codegen::compile_runtime(environment, kRuntimeAddress)).runtime;
  environment.runtime = kRuntime;
  return environment;
}

const ir::RecordShape* shape_of(const ir::Program& program, uint32_t schema) {
  const auto shape = std::ranges::find(program.records, schema, &ir::RecordShape::schema);
  return shape != program.records.end() ? &*shape : nullptr;
}

void check_record(const ir::Program& program, ByteView record) {
  const std::optional<trace::RecordFrame> frame = trace::first_record(record);
  require(frame && frame->size == record.size(), "a record is whole");
  const ir::RecordShape* shape = shape_of(program, frame->schema);
  require(shape != nullptr && frame->size >= shape->fixed_size && frame->size <= shape->max_size,
          "a record has its schema's size");
}

template <typename T>
void check_refusal(const Result<T>& result) {
  if (!result) check_error(result.error());
}

}  // namespace

ir::Machine sample_machine() {
  ir::Machine machine{.thread_pointer = kMemoryBegin + kMemorySize / 2, .callers = {0x1100, 0x1200}};
  for (size_t index = 0; index < machine.registers.size(); index++)
    machine.registers[index] = kMemoryBegin + 0x400 * (index + 1);
  machine.read_byte = [](uint64_t address) -> std::optional<uint8_t> {
    if (address - kMemoryBegin >= kMemorySize) return std::nullopt;
    return static_cast<uint8_t>(sample_word(address / 8) >> (address % 8 * 8));
  };
  return machine;
}

ir::Effects interpret(const ir::Program& program, ir::Machine& machine) {
  ir::Effects effects = ir::interpret(program, machine);
  for (const Bytes& record : effects.events) check_record(program, record);
  for (const ir::AggregateUpdate& update : effects.updates)
    if (!update.key.empty()) check_record(program, update.key);
  return effects;
}

void compile_to_x86(const lang::CompiledSite& site, bool is_return) {
  layout::TableSpace tables;
  for (const trace::Aggregation& aggregation : site.program.aggregations) {
    const ir::RecordShape* shape = shape_of(site.program, aggregation.schema);
    tables.reserve(aggregation.schema, shape != nullptr && shape->has_fields, row_kind_of(aggregation.kind));
  }
  codegen::Environment environment = x86_environment();
  environment.tables = &tables;

  const auto program = std::make_shared<const ir::Program>(site.program);
  const auto frame = std::make_shared<codegen::CallFrame>(codegen::CallFrame{.id = 1});
  codegen::SiteWork work;
  if (site.on_entry) {
    frame->on_entry = std::make_shared<const ir::Program>(*site.on_entry);
    work.opens.push_back(frame);
  }
  if (is_return) {
    frame->on_return = program;
    work.exit.emplace();
    work.closes.push_back(frame);
  } else {
    work.probes.push_back({program, site.on_entry ? frame->id : 0});
  }
  check_refusal(codegen::compile_body(work, kProbedAddress, {}, environment, kBodyAddress));
}

void compile_to_ebpf(const ir::Program& program) {
  std::map<uint32_t, codegen::ebpf::TableMap> tables;
  for (const trace::Aggregation& aggregation : program.aggregations) tables[aggregation.schema] = {};
  const Result<uint32_t> frame_size = codegen::ebpf::frame_size(program);
  if (!frame_size) return check_error(frame_size.error());
  check_refusal(
      codegen::ebpf::compile(program, {.context = codegen::ebpf::Context::registers, .tables = &tables}));
}

void run_back_ends(const lang::CompiledSite& site, bool is_return) {
  ir::Machine machine = sample_machine();
  if (site.on_entry) fuzz::interpret(*site.on_entry, machine);
  fuzz::interpret(site.program, machine);
  compile_to_x86(site, is_return);
  compile_to_ebpf(site.program);
}

}  // namespace weft::fuzz
