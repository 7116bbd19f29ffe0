#include "gdb/tracing/trace_run.h"

#include "trace/records.h"

namespace weft::gdb {
namespace {

// More than that only wait if a part was lost, which the engine has counted.
constexpr size_t kMaxUnfinishedFrames = 1024;

// Of the records at the start that have the schema and the size of the first.
size_t length_of_alike(ByteView records, const trace::RecordFrame& first) {
  size_t length = first.size;
  for (; length + first.size <= records.size(); length += first.size) {
    const trace::RecordFrame next = trace::frame_of(records.subspan(length));
    if (next.schema != first.schema || next.size != first.size) break;
  }
  return length;
}

}  // namespace

Result<void> TraceRun::start() {
  WEFT_TRY(installed_.install_new());
  losses_before_ = engine_.losses();
  start_time_ = microseconds_since_1970();
  installed_.set_switches(true);
  return {};
}

Result<void> TraceRun::update() {
  if (ending_) return {};
  if (installed_.has_new()) WEFT_TRY(installed_.install_new());
  // A tracepoint that has just ended the run must not be turned on again.
  poll();
  if (!ending_) installed_.set_switches(true);
  return {};
}

bool TraceRun::poll() {
  if (stop_time_ != 0) return false;
  const bool found = take_records(engine_.is_kernel() ? monotonic_ns() : read_ticks());
  if (!found) look_for_lost_last_pass();
  if (ending_) stop(ending_->reason);
  return found;
}

void TraceRun::stop(RunEnding::Reason reason) {
  if (stop_time_ != 0) return;
  installed_.set_switches(false);
  stop_time_ = microseconds_since_1970();
  const Result<void> removed = engine_.remove_all();
  take_records(UINT64_MAX);
  unfinished_.clear();
  if (!removed) ending_ = {RunEnding::Reason::failure, 0, removed.error()};
  if (!ending_) ending_ = {reason};
}

bool TraceRun::take_records(uint64_t until_ticks) {
  bool has_found = false;
  const auto take = [&](int32_t tid, ByteView records) {
    has_found = true;
    while (const std::optional<trace::RecordFrame> header = trace::first_record(records)) {
      if (ending_) return;
      const Location* location = installed_.owner_of(header->schema);
      const bool is_whole_frame = location != nullptr && location->parts.size() == 1;
      const ByteView taken = records.first(is_whole_frame ? length_of_alike(records, *header) : header->size);
      if (is_whole_frame) {
        take_frames(*location->definition, taken, header->size);
      } else if (location != nullptr) {
        take_part(tid, taken, *location, header->schema - location->first_schema);
      }
      records = records.subspan(taken.size());
    }
  };
  engine_.drain([&](int32_t tid, ByteView records) {
    if (engine_.is_drained_last(tid)) records = merger_.pass_if_alone(tid, records, until_ticks, take);
    merger_.add(tid, records);
  });
  return merger_.release(until_ticks, take) || has_found;
}

void TraceRun::take_part(int32_t tid, ByteView record, const Location& location, size_t part) {
  const std::pair key(read_at<uint64_t>(record, location.parts[part].serial).value_or(0), tid);
  if (part == 0) {
    if (unfinished_.size() == kMaxUnfinishedFrames) unfinished_.erase(unfinished_.begin());
    unfinished_[key] = {};
  }
  const auto found = unfinished_.find(key);
  if (found == unfinished_.end() || found->second.parts != part) return;
  Unfinished& frame = found->second;
  if (part != 0 && &tracepoint_of(frame.records) != location.definition) return;
  append(frame.records, record);
  if (++frame.parts < location.parts.size()) return;
  take_frames(*location.definition, frame.records, frame.records.size());
  unfinished_.erase(found);
}

void TraceRun::take_frames(TracepointDefinition& definition, ByteView frames, size_t size) {
  const uint64_t passes = definition.tracepoint.pass_count;
  const uint64_t wanted =
      std::min(frames.size() / size, passes > definition.hits ? passes - definition.hits : UINT64_MAX);
  const uint64_t added = frames_.add(frames.first(wanted * size), size);
  definition.hits += std::min(wanted, added + 1);  // also the one that found no room
  definition.bytes_collected += added * size;
  if (added < wanted) {
    ending_ = {RunEnding::Reason::buffer_full};
  } else if (definition.hits == passes) {
    ending_ = {RunEnding::Reason::pass_count, definition.number};
  }
}

// If frames were lost, the last pass has turned all tracepoints off although too few frames have come.
void TraceRun::look_for_lost_last_pass() {
  for (const Location& location : installed_.locations()) {
    const TracepointDefinition& definition = *location.definition;
    const uint64_t wanted = definition.tracepoint.pass_count;
    if (wanted == 0 || engine_.variable(location.pass_counter) < wanted || losses().frames == 0) continue;
    stop(RunEnding::Reason::pass_count);
    if (ending_->reason == RunEnding::Reason::pass_count) ending_->tracepoint = definition.number;
    return;
  }
}

TraceLosses TraceRun::losses() const {
  const TraceLosses now = engine_.losses();
  return {now.frames - losses_before_.frames, now.faults - losses_before_.faults};
}

const TracepointDefinition& TraceRun::tracepoint_of(ByteView records) const {
  return *installed_.owner_of(trace::frame_of(records).schema)->definition;
}

TraceFrame TraceRun::decode(ByteView records) const {
  const Location& location = *installed_.owner_of(trace::frame_of(records).schema);
  TraceFrame frame{location.definition->number, location.definition->tracepoint.address, engine_.is_kernel()};
  for (const agent::FramePart& part : location.parts) {
    const size_t size = trace::frame_of(records).size;
    agent::read_part(part, records.first(size), frame.collected);
    records = records.subspan(size);
  }
  return frame;
}

}  // namespace weft::gdb
