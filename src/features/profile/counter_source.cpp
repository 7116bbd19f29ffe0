#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "features/profile/capture.h"
#include "features/profile/plan.h"
#include "kernel/children.h"
#include "kernel/perf/event_set.h"
#include "kernel/perf/open.h"

namespace weft::profiling {
namespace {

constexpr const char* kUsualCounters =
    "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses,"
    "cache-references,cache-misses";
constexpr size_t kMostCounters = 256;

class CounterSource final : public kernel::Source {
 public:
  explicit CounterSource(const kernel::SourceContext& context)
      : follows_(context.follow), selection_(context.selection) {}

  Result<void> start(const std::vector<Event>& events, const kernel::SourceContext& context) {
    std::optional<Error> first_failure;
    for (const Event& event : events) {
      Result<void> added = add(event, context);
      if (added) continue;
      if (counted_.back().result.missing.empty()) return added;
      if (first_failure) continue;
      first_failure = is_forbidden(added.error())
                          ? added.error()
                          : error("profile.event_unsupported", {{"event", event.name}});
    }
    if (std::ranges::none_of(counted_, [](const Counted& it) { return it.events.has_value(); }))
      return *first_failure;
    if (!context.all_processes)
      family_ = WEFT_TRY(sample_with_perf(event_of_nothing(), Period::exact, context));
    running_since_ns_ = monotonic_ns();
    if (!context.is_launched) enable(true);
    return {};
  }

  Result<Progress> poll(kernel::SourceOutput& /*output*/) override {
    std::vector<Observation> observations;
    if (family_) family_->read(observations);
    for (const Observation& observation : observations) {
      const auto* fork = std::get_if<Forked>(&observation.what);
      if (fork != nullptr && fork->parent_pid != observation.pid && !follows_) children_left_out_++;
      const auto* rename = std::get_if<Renamed>(&observation.what);
      has_other_programs_ |= rename != nullptr && rename->by_exec && selection_.is_only_by_name() &&
                             !selection_.has_short_name(rename->name);
    }
    return Progress{UINT64_MAX};
  }

  Result<void> add_process(int32_t pid) override {
    if (!WEFT_TRY(family_->add_process(pid))) return {};
    for (Counted& counted : counted_) {
      if (counted.events) WEFT_TRY(counted.events->add_process(pid));
    }
    enable(running_since_ns_.has_value());
    return {};
  }

  void stop() override {
    set_paused(true);
    if (family_) family_->stop();
  }

  void set_paused(bool paused) override {
    enable(!paused);
    elapsed_ns_ = elapsed_ns();
    running_since_ns_ = paused ? std::nullopt : std::optional(monotonic_ns());
  }

  void reset() override {
    for (Counted& counted : counted_) counted.at_reset = read_all(counted);
    elapsed_ns_ = 0;
    if (running_since_ns_) running_since_ns_ = monotonic_ns();
  }

  [[nodiscard]] bool is_following() const override {
    return follows_ && family_ && family_->has_live_thread();
  }

  Result<void> add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) override {
    std::vector<Counter> counters;
    for (const Counted& counted : counted_) {
      const kernel::CounterReading now = read_all(counted);
      Counter& result = counters.emplace_back(counted.result);
      result.count = now.count - counted.at_reset.count;
      result.enabled_ns = now.enabled_ns - counted.at_reset.enabled_ns;
      result.running_ns = now.running_ns - counted.at_reset.running_ns;
      result.elapsed_ns = elapsed_ns();
      if (counted.events) result.cores_left_out = counted.events->cores_left_out();
    }
    add_table(totals.tables, counter_table(counters));
    std::vector<Error>& notices = totals.summary.notices;
    if (has_other_programs_) notices.push_back(error("recording.has_other_programs"));
    if (left_out_kernel_) notices.push_back(error("profile.user_mode_only"));
    if (doubtful_threads_ != 0)
      notices.push_back(error("profile.threads_missed", {{"threads", doubtful_threads_}}));
    if (children_left_out_ != 0 && !kernel::can_leave_out_children()) {
      notices.push_back(error("profile.children_included"));
    } else {
      kernel::note_children_left_out(notices, children_left_out_);
    }
    return {};
  }

 private:
  struct Counted {
    Counter result;
    std::optional<kernel::EventSet> events;
    kernel::CounterReading at_reset;
  };

  Result<void> add(const Event& wanted, const kernel::SourceContext& context) {
    Counted& counted =
        counted_.emplace_back(Counted{{wanted.name, std::string(wanted.generic_name()), wanted.is_clock()}});
    Result<Event> event = as_far_as_allowed(wanted);
    if (!event) {
      // Processors refuse with EINVAL the generic events that they lack.
      const bool is_lacking = is_unsupported(event.error()) || kernel::errno_of(event.error()) == EINVAL;
      counted.result.missing = is_forbidden(event.error()) ? "forbidden" : is_lacking ? "unsupported" : "";
      return event.error();
    }
    counted.result.is_user_only = event->attributes.exclude_kernel;
    left_out_kernel_ |= event->attributes.exclude_kernel != wanted.attributes.exclude_kernel;
    event->attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    counted.events =
        WEFT_TRY(kernel::EventSet::open(event->attributes, context, kernel::EventSet::Spread::per_thread));
    doubtful_threads_ = std::max(doubtful_threads_, counted.events->doubtful_threads());
    return {};
  }

  void enable(bool enabled) const {
    for (const Counted& counted : counted_) {
      if (counted.events) counted.events->set_enabled(enabled);
    }
  }

  static kernel::CounterReading read_all(const Counted& counted) {
    return counted.events ? counted.events->read_count() : kernel::CounterReading();
  }

  [[nodiscard]] uint64_t elapsed_ns() const {
    return elapsed_ns_ + (running_since_ns_ ? monotonic_ns() - *running_since_ns_ : 0);
  }

  bool follows_;
  process::Selection selection_;
  bool has_other_programs_ = false;
  std::vector<Counted> counted_;
  std::unique_ptr<Sampler> family_;  // sees children come and go
  uint64_t elapsed_ns_ = 0;
  std::optional<uint64_t> running_since_ns_;
  bool left_out_kernel_ = false;
  size_t doubtful_threads_ = 0;
  uint64_t children_left_out_ = 0;
};

Result<std::vector<Event>> find_events(const std::vector<std::string>& lists) {
  std::vector<Event> events;
  for (const std::string& list : lists) {
    std::istringstream names(list + ',');
    for (std::string name; std::getline(names >> std::ws, name, ',');) {
      if (events.size() == kMostCounters) return error("profile.too_many_events", {{"limit", kMostCounters}});
      name.erase(name.find_last_not_of(' ') + 1);
      if (std::ranges::count(events, name, &Event::name) == 0) events.push_back(WEFT_TRY(find_event(name)));
    }
  }
  return events;
}

}  // namespace

Result<kernel::SourceMaker> counter_source(const std::vector<std::string>& events) {
  const std::vector<Event> found =
      WEFT_TRY(find_events(events.empty() ? std::vector<std::string>{kUsualCounters} : events));
  return [found](const kernel::SourceContext& context) -> Result<std::unique_ptr<kernel::Source>> {
    auto source = std::make_unique<CounterSource>(context);
    WEFT_TRY(source->start(found, context));
    return source;
  };
}

}  // namespace weft::profiling
