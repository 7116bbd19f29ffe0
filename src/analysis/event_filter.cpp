#include "analysis/event_filter.h"

#include <unordered_set>

#include "base/names.h"
#include "base/overloaded.h"
#include "trace/records.h"

namespace weft::analysis {
namespace {

class FilteringSink final : public trace::Sink {
 public:
  FilteringSink(EventFilter filter, trace::Sink& next, std::function<void(const Error&)> notify)
      : filter_(std::move(filter)),
        next_(next),
        notify_(std::move(notify)),
        unmatched_(filter_.probes.begin(), filter_.probes.end()),
        unseen_threads_(filter_.threads) {}

  Result<void> accept(const trace::Item& item) override {
    if (const auto* events = std::get_if<trace::Events>(&item)) return pass_on(*events);
    if (const auto* summary = std::get_if<trace::Summary>(&item)) return pass_on(*summary);
    if (std::holds_alternative<trace::Interim>(item)) return {};
    const auto* aggregate = std::get_if<trace::Aggregate>(&item);
    if (aggregate != nullptr && !wants_probe(aggregate->aggregation.probe)) return {};
    std::visit(Overloaded{[&](const trace::Run& run) { start(run); },
                          [&](const trace::CallGraph&) { has_totals_ = has_recipe_tables_ = true; },
                          [&](const trace::Watermark& watermark) { set_clock(watermark.clock); },
                          [&](const trace::Probe& probe) { choose(probe); },
                          [&](const trace::Schema& schema) { choose(schema); }, [](const trace::Symbol&) {},
                          [](const trace::Reset&) {}, [](const trace::Loss&) {},
                          [&](const auto&) { has_totals_ = true; }},
               item);
    return next_.accept(item);
  }

  Result<void> finish() override {
    for (const Error& notice : notices()) notify_(notice);
    return next_.finish();
  }

 private:
  static constexpr uint64_t kShortestBaselineNs = 10'000'000;

  [[nodiscard]] bool wants_probe(uint32_t id) const { return filter_.probes.empty() || probes_.contains(id); }

  void start(const trace::Run& run) {
    subcommand_ = run.subcommand;
    start_ = now_ = run.start;
    ns_per_tick_ = 1 / run.ticks_per_ns;
  }

  bool matches(std::string_view name) {
    bool has_match = false;
    for (const std::string& pattern : filter_.probes) {
      if (name.empty() || !wildcard_matches(pattern, name)) continue;
      unmatched_.erase(pattern);
      has_match = true;
    }
    return has_match;
  }

  void choose(const trace::Probe& probe) {
    const bool is_named = matches(probe.location);
    if (matches(std::to_string(probe.id)) || is_named) probes_.insert(probe.id);
  }

  void choose(const trace::Schema& schema) {
    // A USDT site that is not of <weft/trace.h> goes by its function too.
    const bool is_of_function = schema.kind == trace::SchemaKind::call || schema.name.empty() ||
                                (schema.kind == trace::SchemaKind::probe_event && schema.line == 0);
    const bool is_named =
        (is_of_function && matches(schema.function)) ||
        (schema.kind != trace::SchemaKind::call && !schema.name.empty() && matches(schema.name));
    if (is_named || probes_.contains(schema.probe) || schema.kind == trace::SchemaKind::mark)
      schemas_.insert(schema.id);
  }

  void set_clock(ClockSample now) {
    if (now.ticks <= start_.ticks || now.nanoseconds < start_.nanoseconds) return;
    now_ = now;
    if (now.nanoseconds - start_.nanoseconds < kShortestBaselineNs) return;
    ns_per_tick_ = static_cast<double>(now.nanoseconds - start_.nanoseconds) /
                   static_cast<double>(now.ticks - start_.ticks);
  }

  [[nodiscard]] bool wants(const trace::RecordFrame& frame) const {
    const double elapsed =
        std::max(0.0, static_cast<double>(now_.nanoseconds - start_.nanoseconds) +
                          static_cast<double>(static_cast<int64_t>(frame.ticks - now_.ticks)) * ns_per_tick_);
    return elapsed >= static_cast<double>(filter_.from_ns) && elapsed <= static_cast<double>(filter_.to_ns) &&
           (filter_.probes.empty() || schemas_.contains(frame.schema));
  }

  Result<void> pass_on(trace::Events events) {
    has_events_ = true;
    unseen_threads_.erase(events.tid);
    const bool wants_thread = filter_.threads.empty() || filter_.threads.contains(events.tid);
    kept_.clear();
    for (ByteView rest = events.records; const auto frame = trace::first_record(rest);) {
      if (wants_thread && wants(*frame)) {
        kept_.insert(kept_.end(), rest.begin(), rest.begin() + frame->size);
      } else {
        left_out_++;
      }
      rest = rest.subspan(frame->size);
    }
    events.records = kept_;
    return kept_.empty() ? Result<void>() : next_.accept(events);
  }

  Result<void> pass_on(trace::Summary summary) {
    std::erase_if(summary.probes,
                  [&](const trace::ProbeTotals& totals) { return !wants_probe(totals.probe); });
    if (summary.locks || !summary.counters.empty()) {
      has_totals_ = has_recipe_tables_ = true;
      if (const std::vector<std::string> options = options_that_narrow(); !has_events_ && !options.empty())
        return error("report.filter_cannot_apply", {{"options", options}, {"command", subcommand_}});
    }
    std::ranges::move(notices(), std::back_inserter(summary.notices));
    if (left_out_ != 0) summary.notices.push_back(error("report.events_filtered", {{"count", left_out_}}));
    return next_.accept(std::move(summary));
  }

  [[nodiscard]] std::vector<std::string> options_that_narrow() const {
    std::vector<std::string> options;
    if (filter_.from_ns != 0) options.emplace_back("--from");
    if (filter_.to_ns != UINT64_MAX) options.emplace_back("--to");
    if (!filter_.threads.empty()) options.emplace_back("--tid");
    if (!unmatched_.empty()) options.emplace_back("--probe");
    return options;
  }

  [[nodiscard]] std::vector<Error> notices() const {
    std::vector<Error> all;
    all.reserve(unmatched_.size() + unseen_threads_.size());
    for (const std::string& pattern : unmatched_)
      all.push_back(error("report.no_such_probe", {{"pattern", pattern}}));
    for (const int32_t tid : unseen_threads_) all.push_back(error("report.no_such_thread", {{"tid", tid}}));
    if (has_totals_ && filter_.limits_events()) all.push_back(error("report.totals_not_filtered"));
    if (has_recipe_tables_ && !filter_.probes.empty()) all.push_back(error("report.totals_of_all_probes"));
    return all;
  }

  EventFilter filter_;
  trace::Sink& next_;
  std::function<void(const Error&)> notify_;
  std::string subcommand_;
  std::set<std::string> unmatched_;
  std::set<int32_t> unseen_threads_;
  std::unordered_set<uint32_t> probes_;
  std::unordered_set<uint32_t> schemas_;
  ClockSample start_;
  ClockSample now_;
  double ns_per_tick_ = 1;
  bool has_events_ = false;
  bool has_totals_ = false;
  bool has_recipe_tables_ = false;  // which belong to no one probe
  uint64_t left_out_ = 0;
  Bytes kept_;
};

}  // namespace

std::unique_ptr<trace::Sink> make_event_filter(EventFilter filter, trace::Sink& next,
                                               std::function<void(const Error&)> notify) {
  return std::make_unique<FilteringSink>(std::move(filter), next, std::move(notify));
}

}  // namespace weft::analysis
