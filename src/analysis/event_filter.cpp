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
    const auto only_if = [&](bool is_wanted) { return is_wanted ? next_.accept(item) : Result<void>(); };
    return std::visit(Overloaded{[&](const trace::Run& run) { return start(run); },
                                 [&](const trace::Events& events) { return pass_on(events); },
                                 [&](const trace::Tables& tables) { return pass_on(tables); },
                                 [&](const trace::Summary& summary) { return pass_on(summary); },
                                 [&](const trace::Interim&) { return only_if(false); },
                                 [&](const trace::Schema& schema) { return only_if(choose(schema)); },
                                 [&](const trace::Loss& loss) { return only_if(wants(loss)); },
                                 [&](const trace::Aggregate& aggregate) {
                                   has_totals_ |= wants_probe(aggregate.aggregation.probe);
                                   return only_if(wants_probe(aggregate.aggregation.probe));
                                 },
                                 [&](const trace::Watermark& watermark) {
                                   set_clock(watermark.clock);
                                   return only_if(true);
                                 },
                                 [&](const trace::Probe& probe) {
                                   choose(probe);
                                   return only_if(true);
                                 },
                                 [&](const auto&) { return only_if(true); }},
                      item);
  }

  Result<void> finish() override {
    for (const Error& notice : notices()) notify_(notice);
    return next_.finish();
  }

 private:
  static constexpr uint64_t kShortestBaselineNs = 10'000'000;

  [[nodiscard]] bool wants_probe(uint32_t id) const { return filter_.probes.empty() || probes_.contains(id); }

  Result<void> start(trace::Run run) {
    subcommand_ = run.subcommand;
    start_ = now_ = run.start;
    ns_per_tick_ = 1 / run.ticks_per_ns;
    run.filter = filter_.options;
    run.from_ns = filter_.from_ns;
    run.to_ns = filter_.to_ns;
    return next_.accept(std::move(run));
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

  bool choose(const trace::Schema& schema) {
    // A USDT site that is not of <weft/trace.h> goes by its function too.
    const bool is_of_function = schema.kind == trace::SchemaKind::call || schema.name.empty() ||
                                (schema.kind == trace::SchemaKind::probe_event && schema.line == 0);
    const bool is_named =
        (is_of_function && matches(schema.function)) ||
        (schema.kind != trace::SchemaKind::call && !schema.name.empty() && matches(schema.name));
    if (is_named || probes_.contains(schema.probe) || schema.kind == trace::SchemaKind::mark)
      schemas_.insert(schema.id);
    return filter_.probes.empty() || schemas_.contains(schema.id);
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

  bool wants_thread(int32_t tid) {
    unseen_threads_.erase(tid);
    return filter_.threads.empty() || filter_.threads.contains(tid);
  }

  bool wants(const trace::Loss& loss) {
    const uint64_t elapsed = loss.seen_ns - std::min(loss.seen_ns, start_.nanoseconds);
    return wants_thread(loss.tid) && elapsed >= filter_.from_ns && elapsed <= filter_.to_ns;
  }

  Result<void> pass_on(trace::Tables tables) {
    for (std::shared_ptr<const trace::Table>& table : tables.all) {
      if (table->is_closing) continue;
      const std::optional<size_t> thread = table->column_of(trace::ColumnType::thread);
      has_feature_tables_ = true;
      has_totals_ |= !thread || filter_.from_ns != 0 || filter_.to_ns != UINT64_MAX;
      refuses_filters_ |= !table->tolerates_filters;
      refuses_threads_ |= !table->tolerates_filters && !thread;
      if (!thread || filter_.threads.empty()) continue;
      trace::Table chosen = *table;
      std::erase_if(chosen.rows, [&](const trace::Row& row) {
        return !wants_thread(static_cast<int32_t>(row[*thread].count()));
      });
      table = std::make_shared<const trace::Table>(std::move(chosen));
    }
    return next_.accept(std::move(tables));
  }

  Result<void> pass_on(trace::Events events) {
    has_events_ = true;
    const bool is_of_wanted_thread = wants_thread(events.tid);
    kept_.clear();
    for (ByteView rest = events.records; const auto frame = trace::first_record(rest);) {
      if (is_of_wanted_thread && wants(*frame)) {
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
    if (const std::vector<std::string> options = refused_options();
        refuses_filters_ && !has_events_ && !options.empty())
      return error("report.filter_cannot_apply", {{"options", options}, {"command", subcommand_}});
    std::ranges::move(notices(), std::back_inserter(summary.notices));
    if (left_out_ != 0) summary.notices.push_back(error("report.events_filtered", {{"count", left_out_}}));
    return next_.accept(std::move(summary));
  }

  [[nodiscard]] std::vector<std::string> refused_options() const {
    std::vector<std::string> options;
    if (filter_.from_ns != 0) options.emplace_back("--from");
    if (filter_.to_ns != UINT64_MAX) options.emplace_back("--to");
    if (!filter_.threads.empty() && refuses_threads_) options.emplace_back("--tid");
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
    if (has_feature_tables_ && !filter_.probes.empty()) all.push_back(error("report.totals_of_all_probes"));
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
  bool has_feature_tables_ = false;  // which belong to no one probe
  bool refuses_filters_ = false;
  bool refuses_threads_ = false;
  uint64_t left_out_ = 0;
  Bytes kept_;
};

}  // namespace

std::unique_ptr<trace::Sink> make_event_filter(EventFilter filter, trace::Sink& next,
                                               std::function<void(const Error&)> notify) {
  return std::make_unique<FilteringSink>(std::move(filter), next, std::move(notify));
}

}  // namespace weft::analysis
