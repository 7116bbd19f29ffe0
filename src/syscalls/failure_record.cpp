#include "syscalls/failure_record.h"

#include "trace/messages.h"

namespace weft::syscalls {
namespace {

// Trace files hold this.
struct [[gnu::packed]] StoredFailure {
  RecordHeader header;
  uint16_t error_number;
  TailSpan call;    // a record of call_schema()
  TailSpan causes;  // as in a chunk: a summary that has nothing but notices
};
static_assert(sizeof(StoredFailure) % kRecordAlignment == 0);

constexpr size_t kShortestCutText = 16;

// The end of a path or a log says the most.
void cut_texts(FailedCall& failed, size_t limit) {
  for (Content& content : failed.call.contents) {
    if (content.bytes.size() > limit)
      content = {trace::ValueStatus::truncated, content.bytes.substr(0, limit)};
  }
  for (Error& cause : failed.causes) {
    for (ErrorField& field : cause.fields) {
      auto* text = std::get_if<std::string>(&field.value);
      if (text != nullptr && text->size() > limit) text->replace(0, text->size() - limit + 3, "...");
    }
  }
}

}  // namespace

trace::Schema failure_schema() {
  const trace::Field error_number{
      "errno",
      trace::integer_type(sizeof(uint16_t), false),
      {.offset = offsetof(StoredFailure, error_number), .size = sizeof(uint16_t)}};
  return {.fixed_size = sizeof(StoredFailure),
          .fields = {error_number},
          .kind = trace::SchemaKind::failure,
          .name = "failure"};
}

Bytes failure_record(FailedCall failed) {
  for (size_t limit = kMaxRecordSize;; limit = limit * 3 / 4) {
    if (limit < kShortestCutText) failed.causes.pop_back();
    limit = std::max(limit, kShortestCutText);
    cut_texts(failed, limit);
    Bytes record(sizeof(StoredFailure));
    append_record(record, failed.call, 0, 0);
    const size_t call_end = record.size();
    std::string causes;
    trace::ItemEncoder().encode(trace::Summary{.notices = failed.causes}, causes);
    append(record, as_bytes(causes));
    record.resize(round_up(record.size(), kRecordAlignment));
    if (record.size() > kMaxRecordSize) continue;

    const auto narrow = [](auto number) { return static_cast<uint16_t>(number); };
    const StoredFailure stored{{.size = narrow(record.size())},
                               narrow(failed.error_number),
                               {sizeof stored, narrow(call_end - sizeof stored)},
                               {narrow(call_end), narrow(causes.size())}};
    std::memcpy(record.data(), &stored, sizeof stored);
    return record;
  }
}

std::optional<FailedCall> read_failure_record(ByteView record) {
  const std::optional<StoredFailure> stored = read_at<StoredFailure>(record, 0);
  if (!stored) return std::nullopt;
  const std::optional<Call> call =
      read_record(slice(record, stored->call.offset, stored->call.size).value_or(ByteView{}));
  ByteView causes = slice(record, stored->causes.offset, stored->causes.size).value_or(ByteView{});
  trace::Item item;
  if (!call || trace::ItemDecoder().decode(causes, item) != trace::ItemDecoder::Outcome::item)
    return std::nullopt;
  auto* summary = std::get_if<trace::Summary>(&item);
  if (summary == nullptr) return std::nullopt;
  return FailedCall{*call, stored->error_number, std::move(summary->notices)};
}

}  // namespace weft::syscalls
