#include "recording/collector/sample_tally.h"

#include "trace/records.h"
#include "trace/sample.h"

namespace weft::recording {
namespace {

// Past this, a new stack is cut to its innermost frame.
constexpr size_t kMostTalliedBytes = 64 << 20;

std::string tally_key(trace::SampleRecord sample, ByteView stack) {
  sample.header = {0, sample.header.schema, static_cast<uint16_t>(sizeof sample + stack.size())};
  sample.weight = 0;
  sample.stack.size = static_cast<uint16_t>(stack.size());
  return std::string(as_text(bytes_of(sample))).append(as_text(stack));
}

}  // namespace

void SampleTally::take(const trace::Item& item) {
  const auto* schema = std::get_if<trace::Schema>(&item);
  if (schema != nullptr && schema->kind == trace::SchemaKind::sample) schema_ = schema->id;
  if (std::holds_alternative<trace::Reset>(item)) {
    sums_.clear();
    held_bytes_ = 0;
  }
  const auto* events = std::get_if<trace::Events>(&item);
  if (events == nullptr || !schema_) return;
  for (ByteView rest = events->records; const auto frame = trace::first_record(rest);) {
    if (frame->schema == schema_) add(events->space, rest.first(frame->size));
    rest = rest.subspan(frame->size);
  }
}

void SampleTally::add(trace::AddressSpaceId space, ByteView record) {
  trace::SampleRecord sample = *read_at<trace::SampleRecord>(record, 0);
  const ByteView stack = record.subspan(sizeof sample);
  std::unordered_map<std::string, Sum>& sums = sums_[space];
  std::string key = tally_key(sample, stack);
  if (held_bytes_ > kMostTalliedBytes && stack.size() > sizeof(uint64_t) && !sums.contains(key)) {
    sample.stack_status = trace::ValueStatus::truncated;
    key = tally_key(sample, stack.first(sizeof(uint64_t)));
  }
  Sum& sum = sums[key];
  if (sum.count++ == 0) held_bytes_ += key.size();
  sum.weight += sample.weight;
}

std::optional<trace::Aggregate> SampleTally::aggregate() const {
  if (sums_.empty()) return std::nullopt;
  trace::Aggregate totals{{.schema = *schema_, .kind = trace::AggregateKind::sum, .expression = "weight"}};
  for (const auto& [space, sums] : sums_) {
    for (const auto& [key, sum] : sums)
      totals.rows.push_back({space, Bytes(key.begin(), key.end()), sum.count, sum.weight});
  }
  return totals;
}

}  // namespace weft::recording
