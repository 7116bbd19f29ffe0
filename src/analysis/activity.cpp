#include "analysis/activity.h"

#include <algorithm>

#include "analysis/field_value.h"
#include "base/names.h"
#include "base/overloaded.h"
#include "syscalls/call.h"

namespace weft::analysis {
namespace {

constexpr std::string_view kReturnSuffix = ":return";
constexpr size_t kMostOpenCalls = 1 << 16;

std::optional<FieldValue> value_named(const Occurrence& occurrence, std::string_view name) {
  const auto field = std::ranges::find(occurrence.schema.fields, name, &trace::Field::name);
  if (field == occurrence.schema.fields.end()) return std::nullopt;
  const FieldValue value(*field, occurrence.event.record);
  if (value.slot().is_missing() || value.presence(value.whole()) != Presence::present) return std::nullopt;
  return value;
}

// An enumerator's name, or the text of an array of characters.
std::string_view word_in(const std::optional<FieldValue>& value) {
  if (!value) return {};
  if (value->whole().is_char_array()) return as_text(value->char_array(value->whole()).bytes);
  const trace::Enumerator* enumerator = value->enumerator(value->whole());
  return enumerator != nullptr ? std::string_view(enumerator->name) : std::string_view();
}

int32_t id_in(const std::optional<FieldValue>& value) {
  return value ? read_at<int32_t>(value->slot().bytes, 0).value_or(0) : 0;
}

bool has_condition(const trace::Probe& probe) {
  const size_t location = probe.text.find(probe.location);
  const size_t next = probe.text.find_first_not_of(" \t\r\n", location + probe.location.size());
  return next != std::string::npos && probe.text[next] != '{';
}

}  // namespace

uint64_t ActivityReader::lost() const {
  if (!summary_) return 0;
  uint64_t lost = 0;
  for (const trace::ProbeTotals& probe : summary_->probes) lost += probe.lost();
  for (const trace::KernelTotals& category : summary_->kernel) lost += category.lost();
  for (const auto& table : tables_) {
    const auto column =
        std::ranges::find(table->columns, "lost", &trace::Column::name) - table->columns.begin();
    if (table->is_closing && !table->rows.empty())
      lost += table->rows.front()[static_cast<size_t>(column)].count();
  }
  return lost;
}

ActivityReader::ActivityReader(ActivityObserver& observer)
    : observer_(observer), timeline_([this](const Event& event) { follow(event); }) {}

Result<void> ActivityReader::accept(const trace::Item& item) {
  std::visit(Overloaded{[&](const trace::Run& run) { timeline_.start(run_ = run); },
                        [&](const trace::Probe& probe) {
                          probes_[probe.id] = probe;
                          if (!has_condition(probe)) plain_probes_.try_emplace(probe.location, probe.id);
                        },
                        [&](const trace::Schema& schema) { define(schema); },
                        [&](const trace::Symbol& symbol) { symbols_.add(symbol); },
                        [&](const trace::Events& events) { timeline_.add(events); },
                        [&](const trace::Watermark& watermark) { timeline_.advance(watermark); },
                        [&](const trace::Loss& loss) { mark_loss(loss); },
                        [&](const trace::ThreadName& it) {
                          thread_names_[{it.pid, it.tid}] = it.name;
                        },
                        [&](const trace::Tables& tables) { tables_ = tables.all; },
                        [&](const trace::Summary& summary) { summary_ = summary; }, [](const auto&) {}},
             item);
  return {};
}

void ActivityReader::mark_loss(const trace::Loss& loss) {
  static const trace::Schema kSchema{
      .fields = {{"events", trace::integer_type(sizeof loss.events, false), {.size = sizeof loss.events}}},
      .kind = trace::SchemaKind::mark,
      .name = "lost"};
  const Event event{
      .time_ns = loss.seen_ns, .pid = loss.pid, .tid = loss.tid, .record = bytes_of(loss.events)};
  observer_.on_instant(intern(kSchema.name), {event, kSchema, symbols_});
}

uint64_t ActivityReader::end_ns() const {
  const uint64_t start = run_.start.nanoseconds;
  const uint64_t length = summary_ ? std::max(summary_->end.nanoseconds, start) - start : 0;
  return std::max(last_ns_, start + std::min(length, run_.to_ns));
}

Result<void> ActivityReader::finish() {
  timeline_.finish(summary_ ? std::optional(summary_->end) : std::nullopt);
  for (auto& [id, thread] : threads_) {
    const NameId call = thread.stretch.system_call;
    // Nothing tells when a running thread ended.
    const uint64_t end = thread.stretch.state == RunState::running ? thread.stretch.end_ns : end_ns();
    change_state(thread, end, RunState::running);
    if (call != 0) end_span(thread, SpanKind::system_call, {call, thread.system_call_began_ns}, end, nullptr);
  }
  threads_.clear();
  last_thread_ = nullptr;
  return {};
}

NameId ActivityReader::intern(std::string_view name) {
  const auto [entry, is_new] = name_ids_.try_emplace(std::string(name), static_cast<NameId>(names_.size()));
  if (is_new) names_.emplace_back(name);
  return entry->second;
}

void ActivityReader::define(const trace::Schema& schema) {
  static const std::map<std::string_view, Role> kKernelRoles = {{"syscall_enter", Role::system_call_entry},
                                                                {"syscall_exit", Role::system_call_exit},
                                                                {"irq_enter", Role::interrupt_entry},
                                                                {"irq_exit", Role::interrupt_exit},
                                                                {"softirq_enter", Role::interrupt_entry},
                                                                {"softirq_exit", Role::interrupt_exit},
                                                                {"switch_out", Role::switch_out},
                                                                {"switch_in", Role::switch_in},
                                                                {"wakeup", Role::wakeup},
                                                                {"page_fault", Role::page_fault},
                                                                {"timer_expire", Role::timer_expiry}};
  KnownSchema& known = schemas_[schema.id] = {.schema = schema, .name = intern(schema.name)};
  if (schema.kind == trace::SchemaKind::probe_event) cast_probe(known);
  if (schema.kind == trace::SchemaKind::sample) known.role = Role::sample;
  if (schema.kind == trace::SchemaKind::system_call) known.role = Role::whole_system_call;
  if (is_of_span(schema.kind)) known.role = Role::static_span;
  if (schema.kind == trace::SchemaKind::call && !schema.fields.empty()) {
    known.role = Role::timed_call;
    known.name = intern(schema.function);
  }
  if (schema.kind == trace::SchemaKind::kernel_event && kKernelRoles.contains(schema.name)) {
    known.role = kKernelRoles.at(schema.name);
    kernel_roles_ |= 1U << static_cast<unsigned>(known.role);
  }
}

// A return that did not collect $duration is timed from its function's entry, if every hit of both is there.
void ActivityReader::cast_probe(KnownSchema& known) {
  const trace::Schema& schema = known.schema;
  const std::string& location = probes_[schema.probe].location;
  const auto is_this_probe = [&](const std::string& it) {
    return plain_probes_.contains(it) && plain_probes_[it] == schema.probe;
  };
  const bool is_return = location.ends_with(kReturnSuffix);
  const std::string entry = location.substr(0, location.size() - (is_return ? kReturnSuffix.size() : 0));
  const auto duration =
      std::ranges::find(schema.fields.rbegin(), schema.fields.rend(), "$duration", &trace::Field::name);
  const bool ends_span = schema.ends != trace::Schema::Ends::nothing;
  if ((is_return || ends_span || location.ends_with(":unwind")) && duration != schema.fields.rend()) {
    known.role = Role::timed_call;
    known.duration_field = static_cast<size_t>(schema.fields.rend() - duration - 1);
  } else if (is_this_probe(location) &&
             plain_probes_.contains(is_return ? entry : entry + std::string(kReturnSuffix))) {
    known.role = is_return ? Role::exit : Role::entry;
  }
  const bool is_named_by_site = known.role != Role::instant || has_wildcard(location);
  if (schema.name.empty())
    known.name = intern(is_named_by_site && !schema.function.empty() ? schema.function : location);
}

ActivityReader::ThreadActivity& ActivityReader::activity_of(const Event& event) {
  const ThreadId id{event.pid, event.tid};
  if (last_thread_ != nullptr && last_thread_->stretch.thread == id) return *last_thread_;
  const auto [entry, is_new] = threads_.try_emplace(id);
  if (is_new) entry->second.stretch = {.thread = id, .begin_ns = event.time_ns};
  return *(last_thread_ = &entry->second);
}

void ActivityReader::follow(const Event& event) {
  if (last_schema_ == nullptr || last_schema_->schema.id != event.schema) {
    const auto found = schemas_.find(event.schema);
    if (found == schemas_.end()) return;
    last_schema_ = &found->second;
  }
  KnownSchema& known = *last_schema_;
  const Occurrence occurrence{event, known.schema, symbols_};
  last_ns_ = event.time_ns;
  if (known.schema.kind == trace::SchemaKind::mark) {
    static_spans_.follow(known.schema, event);
    // After a gap, nothing that was open is known to be so still.
    if (known.schema.name == "history_begins") threads_.erase(occurrence.thread());
    last_thread_ = nullptr;
    return observer_.on_instant(known.name, occurrence);
  }
  event_count_++;
  ThreadActivity& thread = activity_of(event);
  thread.stretch.end_ns = event.time_ns;
  thread.last_ticks = trace::frame_of(event.record).ticks;
  if (known.schema.kind == trace::SchemaKind::kernel_event) return follow_kernel(known, thread, occurrence);
  // Its switch_in may have been lost.
  if (thread.stretch.state != RunState::running) change_state(thread, event.time_ns, RunState::running);
  thread.has_just_faulted = false;
  follow_calls(known, thread, occurrence);
}

void ActivityReader::follow_calls(KnownSchema& known, ThreadActivity& thread, const Occurrence& occurrence) {
  const Event& event = occurrence.event;
  SpanKind kind = SpanKind::call;
  NameId name = known.name;
  std::optional<uint64_t> duration;
  if (known.role == Role::timed_call) {
    const SlotValue value = read_slot(known.schema.fields[known.duration_field].slot, event.record);
    if (!value.is_missing()) duration = read_at<uint64_t>(value.bytes, 0);
  } else if (known.role == Role::entry) {
    if (thread.open_calls.size() == kMostOpenCalls) thread.open_calls.clear();
    thread.open_calls.push_back({name, event.time_ns});
  } else if (known.role == Role::exit) {
    // Those above it were left by an exception or a longjmp.
    const auto open =
        std::ranges::find(thread.open_calls.rbegin(), thread.open_calls.rend(), name, &OpenSpan::name);
    if (open != thread.open_calls.rend()) {
      duration = event.time_ns - open->begin_ns;
      thread.open_calls.erase(std::prev(open.base()), thread.open_calls.end());
    }
  } else if (known.role == Role::static_span) {
    duration = static_spans_.follow(known.schema, event).duration_ns;
    if (known.schema.kind == trace::SchemaKind::span_begin && known.schema.fields.size() <= 1) return;
  } else if (known.role == Role::whole_system_call) {
    const std::optional<syscalls::Call> call = syscalls::read_record(event.record);
    if (!call) return;
    NameId& cached = known.names_by_number[call->number | uint64_t{call->is_32_bit} << 32];
    name = cached = cached != 0 ? cached : intern(call->name());
    kind = SpanKind::system_call;
    if (call->progress != syscalls::Progress::waiting) duration = call->duration_ns;
  }
  if (!duration) return add_instant(thread, name, occurrence);
  if (known.schema.ends == trace::Schema::Ends::span_with_key) {
    const uint64_t begin = event.time_ns - std::min(*duration, event.time_ns);
    return observer_.on_span({occurrence.thread(), SpanKind::keyed, name, begin, event.time_ns, *duration},
                             &occurrence);
  }
  end_span(thread, kind,
           {name, event.time_ns - std::min(*duration, event.time_ns), known.role == Role::timed_call},
           event.time_ns, &occurrence);
}

void ActivityReader::add_instant(ThreadActivity& thread, NameId name, const Occurrence& occurrence) {
  thread.nesting.add_instant(occurrence.event.time_ns, thread.last_ticks);
  observer_.on_instant(name, occurrence);
}

NameId ActivityReader::name_in_first_field(KnownSchema& known, ByteView record) {
  if (known.schema.fields.empty()) return known.name;
  const FieldValue value(known.schema.fields.front(), record);
  if (value.slot().is_missing() || value.presence(value.whole()) != Presence::present) return known.name;
  if (value.whole().is_char_array()) return intern(word_in(value));
  const uint32_t number = read_at<uint32_t>(value.slot().bytes, 0).value_or(0);
  NameId& cached = known.names_by_number[number];
  if (cached == 0) cached = intern(word_in(value).empty() ? std::to_string(number) : word_in(value));
  return cached;
}

Waker ActivityReader::waker_of(const ThreadActivity& thread, const Occurrence& wakeup) {
  const ThreadId by{id_in(value_named(wakeup, "by_pid")), id_in(value_named(wakeup, "by_tid"))};
  if (by.tid == 0) return {intern(thread.timer_has_expired ? "a timer" : "an interrupt")};
  const std::string_view name = word_in(value_named(wakeup, "by_name"));
  return {intern(name.empty() ? "thread" : name), by};
}

// A filter can leave the one event of a pair without the other.
bool ActivityReader::has_its_end(Role role) const {
  if (role == Role::system_call_entry) return has(Role::system_call_exit);
  if (role == Role::interrupt_entry) return has(Role::interrupt_exit);
  return (role != Role::switch_out && role != Role::switch_in && role != Role::wakeup) || knows_scheduling();
}

void ActivityReader::follow_kernel(KnownSchema& known, ThreadActivity& thread, const Occurrence& occurrence) {
  const uint64_t now = occurrence.event.time_ns;
  Stretch& stretch = thread.stretch;
  switch (has_its_end(known.role) ? known.role : Role::instant) {
    case Role::system_call_entry:
      change_state(thread, now, RunState::running);
      stretch.system_call = name_in_first_field(known, occurrence.event.record);
      stretch.enters_system_call = true;
      thread.system_call_began_ns = now;
      return;
    case Role::system_call_exit:
      change_state(thread, now, RunState::running);
      if (stretch.system_call == 0) break;
      return end_span(thread, SpanKind::system_call,
                      {std::exchange(stretch.system_call, 0), thread.system_call_began_ns}, now, &occurrence);
    case Role::interrupt_entry:
      if (thread.open_interrupts.size() == kMostOpenCalls) thread.open_interrupts.clear();
      return thread.open_interrupts.push_back({name_in_first_field(known, occurrence.event.record), now});
    case Role::interrupt_exit:
      if (thread.open_interrupts.empty()) break;
      end_span(thread, SpanKind::interrupt, thread.open_interrupts.back(), now, &occurrence);
      return thread.open_interrupts.pop_back();
    case Role::switch_out: {
      if (word_in(value_named(occurrence, "reason")) == "preempted")
        return change_state(thread, now, RunState::runnable, intern("preempted"));
      const std::string_view state = word_in(value_named(occurrence, "state"));
      change_state(thread, now, RunState::blocked,
                   intern(thread.has_just_faulted && state != "traced" ? "page fault" : state));
      if (state != "dead") return;
      if (stretch.system_call != 0)
        end_span(thread, SpanKind::system_call, {stretch.system_call, thread.system_call_began_ns}, now,
                 nullptr);
      threads_.erase(occurrence.thread());
      last_thread_ = nullptr;
      return;
    }
    case Role::switch_in:
      return change_state(thread, now, RunState::running);
    case Role::wakeup:
      if (stretch.state != RunState::blocked && stretch.begin_ns != now) return;
      stretch.waker = waker_of(thread, occurrence);
      return change_state(thread, now, RunState::runnable, intern("woken"));
    case Role::page_fault:
      thread.has_just_faulted = true;
      break;
    case Role::timer_expiry:
      thread.timer_has_expired = true;
      break;
    default:
      break;
  }
  add_instant(thread, known.name, occurrence);
}

void ActivityReader::change_state(ThreadActivity& thread, uint64_t time_ns, RunState state, NameId reason) {
  Stretch& stretch = thread.stretch;
  stretch.end_ns = time_ns;
  if (stretch.end_ns > stretch.begin_ns) observer_.on_stretch(stretch);
  stretch = {stretch.thread, state, stretch.system_call, reason, {}, time_ns, time_ns};
  thread.has_just_faulted = thread.timer_has_expired = false;
}

void ActivityReader::end_span(ThreadActivity& thread, SpanKind kind, OpenSpan span, uint64_t end_ns,
                              const Occurrence* closing) {
  // A probe rounds its duration down.
  const double length = static_cast<double>(end_ns - span.begin_ns + 1) * run_.ticks_per_ns;
  const uint64_t ticks = length > 0 && length < 0x1p62 ? static_cast<uint64_t>(length) : 0;
  const uint64_t begin =
      thread.nesting.add_span({span.begin_ns, end_ns, thread.last_ticks - std::min(ticks, thread.last_ticks),
                               thread.last_ticks, span.is_measured_in_ticks});
  observer_.on_span({thread.stretch.thread, kind, span.name, begin, end_ns, end_ns - span.begin_ns}, closing);
}

}  // namespace weft::analysis
