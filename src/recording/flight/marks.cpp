#include "recording/flight/marks.h"

#include <array>
#include <csignal>

#include "trace/records.h"

namespace weft::recording::flight {
namespace {

// Above those of probes and of sources.
constexpr uint32_t kFirstFlightSchema = 0xf000'0000;
enum MarkForm : uint32_t { kSnapshotForm, kOverwrittenForm, kHistoryForm, kFirstDeathForm };

constexpr std::array<std::string_view, 4> kCauseNames = {"probe", "request", "death", "end"};
constexpr std::array<std::string_view, 3> kGapSourceNames = {"probes", "kernel", "ended_threads"};

trace::TypeRef named_numbers(std::string name, std::vector<trace::Enumerator> enumerators) {
  return std::make_shared<const trace::Type>(trace::Type{.kind = trace::TypeKind::enumeration,
                                                         .name = std::move(name),
                                                         .size = sizeof(int32_t),
                                                         .enumerators = std::move(enumerators)});
}

trace::TypeRef named_in_order(std::string name, std::span<const std::string_view> names) {
  std::vector<trace::Enumerator> enumerators;
  for (const std::string_view it : names) enumerators.push_back({std::string(it), std::ssize(enumerators)});
  return named_numbers(std::move(name), std::move(enumerators));
}

trace::TypeRef named_signals() {
  std::vector<trace::Enumerator> signals;
  for (int number = 1; number < SIGRTMIN; number++) {
    if (const char* name = sigabbrev_np(number)) signals.push_back({std::string("SIG") + name, number});
  }
  return named_numbers("signal", std::move(signals));
}

}  // namespace

std::string_view name_of(SnapshotCause cause) { return kCauseNames.at(static_cast<size_t>(cause)); }

bool is_flight_mark(const trace::Schema& schema) {
  return schema.kind == trace::SchemaKind::mark && schema.id >= kFirstFlightSchema;
}

// Makes a record and its schema together, with a word for each value.
class MarkWriter::Builder {
 public:
  Builder(std::string name, uint64_t ticks)
      : schema{.kind = trace::SchemaKind::mark, .name = std::move(name)}, words{ticks, 0} {}

  void add(std::string name, trace::TypeRef type, uint64_t value) {
    const trace::Slot slot{.offset = size(), .size = static_cast<uint16_t>(type->size)};
    schema.fields.push_back({std::move(name), std::move(type), slot});
    words.push_back(value);
    schema.fixed_size = size();
  }

  void add_count(std::string name, uint64_t count) {
    add(std::move(name), trace::integer_type(sizeof count, false), count);
  }

  void add_address(std::string name, uint64_t address) {
    add(std::move(name), trace::pointer_to(trace::void_type()), address);
  }

  // It must come last.
  void add_stack(const CallStack& stack) {
    const uint16_t offset = size();
    const auto status = stack.is_whole ? trace::ValueStatus::present : trace::ValueStatus::truncated;
    const uint64_t tail_size = stack.addresses.size() * sizeof(uint64_t);
    add("$stack", trace::void_type(),
        (offset + sizeof(uint64_t)) | tail_size << 16 | static_cast<uint64_t>(status) << 32);
    schema.fields.back().slot = {trace::Encoding::stack, offset,
                                 static_cast<uint16_t>(kMaxRecordSize - size()),
                                 static_cast<uint16_t>(offset + sizeof(TailSpan))};
    words.insert(words.end(), stack.addresses.begin(), stack.addresses.end());
  }

  [[nodiscard]] uint16_t size() const { return static_cast<uint16_t>(words.size() * sizeof(uint64_t)); }

  trace::Schema schema;
  std::vector<uint64_t> words;
};

Bytes MarkWriter::finish(Builder& builder, uint32_t form) {
  const uint32_t id = builder.schema.id = kFirstFlightSchema + form;
  if (schemas_.try_emplace(id, builder.schema).second) define_(builder.schema);
  builder.words[1] = id | uint64_t{builder.size()} << 32;
  Bytes record(builder.size());
  std::memcpy(record.data(), builder.words.data(), record.size());
  return record;
}

const trace::Schema& MarkWriter::schema_of(ByteView record) const {
  return schemas_.at(trace::frame_of(record).schema);
}

Bytes MarkWriter::snapshot(uint64_t ticks, const SnapshotFacts& facts) {
  Builder mark("snapshot", ticks);
  mark.add_count("number", facts.number);
  mark.add("cause", named_in_order("cause", kCauseNames), static_cast<uint64_t>(facts.cause));
  mark.add_count("events", facts.events);
  mark.add_count("skipped_triggers", facts.skipped_triggers);
  return finish(mark, kSnapshotForm);
}

Bytes MarkWriter::overwritten(uint64_t ticks, GapSource source, uint64_t events) {
  Builder mark("overwritten", ticks);
  mark.add("source", named_in_order("source", kGapSourceNames), static_cast<uint64_t>(source));
  mark.add_count("events", events);
  return finish(mark, kOverwrittenForm);
}

Bytes MarkWriter::history_begins(uint64_t ticks, bool after_gap) {
  Builder mark("history_begins", ticks);
  mark.add("after_gap", trace::bool_type(), after_gap ? 1 : 0);
  return finish(mark, kHistoryForm);
}

Bytes MarkWriter::death(const process::Died& death, const CallStack& stack) {
  Builder mark("death", death.ticks);
  mark.add("signal", named_signals(), static_cast<uint64_t>(death.signal));
  if (death.fault_address) mark.add_address("address", death.fault_address->value);
  if (death.sender) mark.add_count("sender", static_cast<uint64_t>(*death.sender));
  if (!death.registers.empty()) {
    for (size_t number = 0; number < kRegisterNames.size(); number++)
      mark.add_address("$" + std::string(kRegisterNames[number]), death.registers[number]);
    mark.add_address("$rip", death.registers[kRegisterNames.size()]);
    mark.add_address("$eflags", death.registers.back());
    mark.add_stack(stack);
  }
  const uint32_t parts =
      (death.fault_address ? 1U : 0) | (death.sender ? 2U : 0) | (death.registers.empty() ? 0 : 4U);
  return finish(mark, kFirstDeathForm + parts);
}

}  // namespace weft::recording::flight
