#include "syscalls/call.h"

#include <fmt/format.h>

namespace weft::syscalls {
namespace {

using trace::ValueStatus;

constexpr int64_t kLargestErrno = 4095;
constexpr size_t kContents = kMaxArguments + 1;

// Trace files hold this.
struct [[gnu::packed]] Stored {
  RecordHeader header;
  Progress progress;
  uint8_t is_32_bit;
  uint32_t number;
  ValueStatus duration_status;
  ValueStatus statuses[kContents];
  TailSpan spans[kContents];
  int64_t result;
  uint64_t duration_ns;
  uint64_t arguments[kMaxArguments];
};
static_assert(sizeof(Stored) % kRecordAlignment == 0);

trace::Field integer_field(std::string name, size_t offset, uint16_t size, bool is_signed = false) {
  return {std::move(name),
          trace::integer_type(size, is_signed),
          {.offset = static_cast<uint16_t>(offset), .size = size}};
}

trace::Field content_field(std::string name, size_t index) {
  return {std::move(name),
          trace::pointer_to(trace::char_type()),
          {trace::Encoding::string, static_cast<uint16_t>(offsetof(Stored, spans) + index * sizeof(TailSpan)),
           kMaxRecordSize - sizeof(Stored), static_cast<uint16_t>(offsetof(Stored, statuses) + index)}};
}

}  // namespace

std::string Call::name() const {
  if (const Signature* known = signature()) return std::string(known->name);
  return fmt::format("{}syscall_{}", is_32_bit ? "i386_" : "", static_cast<int32_t>(number));
}

int Call::error_number() const {
  if (progress != Progress::returned || result >= 0 || result < -kLargestErrno) return 0;
  const Signature* known = signature();
  return known != nullptr && known->returns == Returns::registers ? 0 : static_cast<int>(-result);
}

trace::Schema call_schema() {
  trace::Schema schema{.fixed_size = sizeof(Stored)};
  schema.fields = {integer_field("duration", offsetof(Stored, duration_ns), 8),
                   integer_field("number", offsetof(Stored, number), 4),
                   integer_field("is_32_bit", offsetof(Stored, is_32_bit), 1),
                   integer_field("progress", offsetof(Stored, progress), 1),
                   integer_field("result", offsetof(Stored, result), 8, true),
                   content_field("*result", Call::kResult)};
  schema.fields[0].is_duration = true;
  schema.fields[0].slot.status_offset = offsetof(Stored, duration_status);
  for (size_t index = 0; index < kMaxArguments; index++) {
    schema.fields.push_back(
        integer_field(fmt::format("arg{}", index), offsetof(Stored, arguments) + 8 * index, 8));
    schema.fields.push_back(content_field(fmt::format("*arg{}", index), index));
  }
  return schema;
}

void append_record(Bytes& records, const Call& call, uint64_t ticks, uint32_t schema) {
  Stored stored{.progress = call.progress,
                .is_32_bit = call.is_32_bit,
                .number = call.number,
                .duration_status = call.duration_ns ? ValueStatus::present : ValueStatus::entry_not_seen,
                .result = call.result,
                .duration_ns = call.duration_ns.value_or(0)};
  // The registers that a call does not use hold anything, and would not compress.
  const Signature* signature = call.signature();
  const size_t used = signature != nullptr ? signature->parameters.size() : kMaxArguments;
  for (size_t index = 0; index < used; index++) stored.arguments[index] = call.arguments[index];

  size_t size = sizeof stored;
  for (size_t index = 0; index < kContents; index++) {
    const Content& content = call.contents[index];
    const size_t kept = std::min(content.bytes.size(), kMaxRecordSize - size);
    stored.statuses[index] = kept < content.bytes.size() ? ValueStatus::truncated : content.status;
    if (kept != 0) stored.spans[index] = {static_cast<uint16_t>(size), static_cast<uint16_t>(kept)};
    size += kept;
  }
  size = (size + kRecordAlignment - 1) / kRecordAlignment * kRecordAlignment;
  stored.header = {ticks, schema, static_cast<uint16_t>(size)};

  records.resize(records.size() + size);
  uint8_t* record = records.data() + records.size() - size;
  std::memcpy(record, &stored, sizeof stored);
  for (size_t index = 0; index < kContents; index++) {
    const TailSpan span = stored.spans[index];
    if (span.size != 0) std::memcpy(record + span.offset, call.contents[index].bytes.data(), span.size);
  }
}

std::optional<Call> read_record(ByteView record) {
  const std::optional<Stored> stored = read_at<Stored>(record, 0);
  if (!stored || stored->progress > Progress::waiting) return std::nullopt;
  Call call{.number = stored->number,
            .is_32_bit = stored->is_32_bit != 0,
            .progress = stored->progress,
            .result = stored->result};
  if (stored->duration_status == ValueStatus::present) call.duration_ns = uint64_t{stored->duration_ns};
  for (size_t index = 0; index < kMaxArguments; index++) call.arguments[index] = stored->arguments[index];
  for (size_t index = 0; index < kContents; index++) {
    const std::optional<ByteView> bytes =
        slice(record, stored->spans[index].offset, stored->spans[index].size);
    call.contents[index] =
        bytes ? Content{stored->statuses[index], as_text(*bytes)} : Content{ValueStatus::unreadable};
  }
  return call;
}

}  // namespace weft::syscalls
