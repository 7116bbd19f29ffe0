#include <map>
#include <unordered_map>

#include "analysis/call_table.h"
#include "analysis/exactness.h"
#include "outputs/call_lines.h"
#include "outputs/failure_lines.h"
#include "outputs/footprint_lines.h"
#include "outputs/interim_lines.h"
#include "outputs/line_output.h"
#include "outputs/lock_lines.h"
#include "outputs/printers.h"
#include "outputs/profile_lines.h"
#include "outputs/style.h"
#include "outputs/syscall_lines.h"
#include "trace/records.h"

namespace weft::outputs {
namespace {

bool is_added_up(const trace::Schema& schema) {
  return schema.kind != trace::SchemaKind::probe_event && schema.kind != trace::SchemaKind::kernel_event &&
         schema.kind != trace::SchemaKind::mark && !analysis::is_of_span(schema.kind);
}

class Printer final : public trace::Sink {
 public:
  explicit Printer(const PrintOptions& options)
      : options_(options),
        results_(options.results),
        notices_(options.notices),
        style_(options.format == Format::json ? make_json_style() : make_text_style(results_.wants_colour())),
        syscalls_(options.format, results_.wants_colour()),
        failures_(options.format, results_.wants_colour()),
        timeline_([this](const analysis::Event& event) { print(event); }) {}

  Result<void> accept(const trace::Item& item) override {
    if (prints_results() && profile_.take(item)) return {};
    if (!is_closed_) std::visit([this](const auto& content) { take(content); }, item);
    return results_.status();
  }

  Result<void> finish() override {
    if (!is_closed_) close_without_summary();
    return results_.status();
  }

 private:
  struct ProbeState {
    std::string location;
    bool has_actions = false;
    std::map<uint32_t, uint64_t> hits_by_action;
  };

  [[nodiscard]] bool prints_results() const { return options_.print_results && results_.status(); }

  void take(const trace::Run& run) {
    start_ns_ = run.start.nanoseconds;
    timeline_.start(run);
    style_->start(run);
    syscalls_.start(run);
    failures_.start(run);
  }

  void take(const trace::Probe& probe) {
    probes_[probe.id].location = probe.location;
    probes_[probe.id].has_actions = probe.text != probe.location;
  }

  void take(const trace::Schema& schema) {
    if (!prints_results()) return;
    adds_up_events_ |= is_added_up(schema);
    const bool is_of_probe = schema.kind == trace::SchemaKind::probe_event ||
                             analysis::is_of_span(schema.kind) ||
                             (schema.kind == trace::SchemaKind::mark && schema.probe != 0);
    const std::string& name = schema.kind == trace::SchemaKind::call ? schema.function : schema.name;
    layouts_[schema.id] = style_->lay_out(schema, is_of_probe ? probes_[schema.probe].location : name);
  }

  void take(const trace::Symbol& symbol) {
    if (prints_results()) symbols_.add(symbol);
  }

  void take(const trace::Events& events) {
    if (!prints_results()) return;
    if (options_.print_events || adds_up_events_) return timeline_.add(events);
    // For a trace that turns out to have no summary.
    for (ByteView rest = events.records; const auto frame = trace::first_record(rest);) {
      rest = rest.subspan(frame->size);
      if (const auto layout = layouts_.find(frame->schema); layout != layouts_.end()) layout->second.events++;
    }
  }

  void take(const trace::Watermark& watermark) {
    if (!prints_results()) return;
    timeline_.advance(watermark);
    results_.flush();
  }

  void take(const trace::Aggregate& aggregate) {
    uint64_t& hits = probes_[aggregate.aggregation.probe].hits_by_action[aggregate.aggregation.action];
    for (const trace::AggregateRow& row : aggregate.rows) hits += row.count;
    if (!prints_results()) return;
    const trace::Schema& keys = layouts_[aggregate.aggregation.schema].schema;
    tables_.add(aggregate, keys, [&](const trace::AggregateRow& row) {
      analysis::Key key;
      for (const trace::Field& field : keys.fields) {
        key.push_back(style_->key_cell({field, row.key}, {symbols_, row.space}));
      }
      return key;
    });
  }

  void take(const trace::CallGraph& graph) { call_graphs_.take(graph); }

  void take(const trace::Summary& summary) {
    print_remaining_results(&summary);
    for (const trace::CallGraph& graph : call_graphs_.all())
      append_call_summary((options_.format == Format::json ? results_ : notices_).buffer(), graph,
                          options_.format);
    if (prints_results()) append_locks(results_.buffer(), summary);
    if (summary.locks && options_.format == Format::text)
      append_closing_summary(notices_.buffer(), *summary.locks);
    const bool is_json = options_.format == Format::json;
    const auto end_outcome = [&] {
      if (is_json) add_footprint_keys(results_.buffer(), summary);
    };
    for (const trace::ProbeTotals& totals : summary.probes) {
      if (!is_worth_a_line(totals, summary)) continue;
      print_outcome(totals, true);
      end_outcome();
    }
    if (prints_results()) append_counters(results_.buffer(), summary.counters, options_.format);
    if (summary.sampling) {
      append_sampling_outcome((is_json ? results_ : notices_).buffer(), *summary.sampling, options_.format);
      end_outcome();
    }
    for (const trace::KernelTotals& totals : summary.kernel) {
      style_->append_kernel_outcome((is_json ? results_ : notices_).buffer(), totals);
      end_outcome();
    }
    if (!is_json) append_footprint(notices_.buffer(), summary);
    close(summary.notices);
  }

  void take(const trace::Interim& interim) {
    if (!prints_results()) return;
    for (const trace::Aggregate& aggregate : interim.aggregates) take(aggregate);
    if (!interim.summary) return;
    timeline_.advance_now(interim.watermark);
    std::string totals;
    append_totals(totals, &*interim.summary);
    append_locks(totals, *interim.summary);
    append_counts(totals, *interim.summary);
    for (auto& [id, probe] : probes_) probe.hits_by_action.clear();
    const uint64_t time_ns = interim.summary->end.nanoseconds;
    append_interim(results_.buffer(), options_.format, time_ns, time_ns - std::min(time_ns, start_ns_),
                   totals);
    results_.flush();
  }

  void take(const trace::Loss& /*loss*/) {}

  void take(const trace::Reset& reset) {
    timeline_.advance_now(reset.watermark);
    syscalls_.reset_totals();
  }

  void append_counts(std::string& out, const trace::Summary& summary) {
    append_counters(out, summary.counters, options_.format);
    const bool has_counts = !summary.probes.empty() || !summary.kernel.empty() || summary.sampling;
    if (options_.format == Format::text && has_counts) out += '\n';
    if (summary.sampling) append_sampling_outcome(out, *summary.sampling, options_.format);
    for (const trace::ProbeTotals& totals : summary.probes) {
      if (!is_worth_a_line(totals, summary)) continue;
      ProbeOutcome outcome = outcome_of(totals, true);
      outcome.is_brief = true;
      style_->append_outcome(out, outcome);
    }
    for (const trace::KernelTotals& totals : summary.kernel) style_->append_kernel_outcome(out, totals);
  }

  [[nodiscard]] bool is_worth_a_line(const trace::ProbeTotals& totals, const trace::Summary& summary) const {
    return options_.format == Format::json || !summary.locks || !is_plain_lock_probe(totals);
  }

  void append_locks(std::string& out, const trace::Summary& summary) const {
    if (summary.locks)
      (options_.format == Format::json ? append_json_locks : append_text_locks)(out, *summary.locks);
  }

  void close_without_summary() {
    print_remaining_results(nullptr);
    if (prints_results()) {
      std::unordered_map<uint32_t, uint64_t> events;
      for (const auto& [id, layout] : layouts_) {
        if (!layout.schema.follows_event) events[layout.schema.probe] += layout.events;
      }
      for (const auto& [id, probe] : probes_) print_outcome({.probe = id, .events = events[id]}, false);
    }
    close({});
  }

  void print(const analysis::Event& event) {
    const auto layout = layouts_.find(event.schema);
    if (layout == layouts_.end() || !prints_results()) return;
    if (layout->second.schema.kind == trace::SchemaKind::sample) return;
    layout->second.events++;
    const size_t size_before = results_.buffer().size();
    if (layout->second.schema.kind == trace::SchemaKind::system_call) {
      syscalls_.append_call(results_.buffer(), layout->second.schema, event);
    } else if (layout->second.schema.kind == trace::SchemaKind::call && options_.format == Format::json) {
      append_json_finished_call(results_.buffer(), layout->second.schema, event);
    } else if (layout->second.schema.kind == trace::SchemaKind::failure) {
      failures_.append_failure(results_.buffer(), event);
    } else {
      style_->append_event(results_.buffer(), layout->second, event, {symbols_, event.space});
    }
    if (!options_.print_events) results_.buffer().resize(size_before);
    results_.flush_if_full();
  }

  void print_remaining_results(const trace::Summary* summary) {
    timeline_.finish(summary != nullptr ? std::optional(summary->end) : std::nullopt);
    append_totals(results_.buffer(), summary);
  }

  // This is also for each Interim, so it keeps what was added up from events.
  void append_totals(std::string& out, const trace::Summary* summary) {
    syscalls_.append_totals(out);
    profile_.append_totals(out);
    if (prints_results()) append_called_functions(out, call_graphs_.all(), options_.format);
    for (analysis::Table& table : tables_.take()) {
      table.is_exact = analysis::is_exact(summary, table.aggregation.probe);
      style_->append_table(out, table, probes_[table.aggregation.probe].location);
    }
  }

  ProbeOutcome outcome_of(const trace::ProbeTotals& totals, bool has_summary) {
    const ProbeState& probe = probes_[totals.probe];
    ProbeOutcome outcome{.location = probe.location, .totals = totals, .has_summary = has_summary};
    for (const auto& [action, hits] : probe.hits_by_action) {
      outcome.aggregated_hits = std::max(outcome.aggregated_hits.value_or(0), hits);
    }
    outcome.only_counts_calls = !call_graphs_.all().empty() && !probe.has_actions &&
                                totals.events + totals.overwritten + totals.lost() + totals.faults == 0;
    return outcome;
  }

  void print_outcome(const trace::ProbeTotals& totals, bool has_summary) {
    style_->append_outcome((options_.format == Format::json ? results_ : notices_).buffer(),
                           outcome_of(totals, has_summary));
  }

  // A failure to print notices is not reported: there is nowhere left to report it.
  void close(std::vector<Error> notices) {
    if (timeline_.lost_order()) {
      notices.push_back(error("output.out_of_order", {{"limit", analysis::Timeline::kMaxHeldBytes}}));
    }
    for (const Error& notice : notices) {
      notices_.buffer() += format_error(notice, options_.format, Severity::notice);
    }
    results_.flush();
    notices_.flush();
    is_closed_ = true;
  }

  PrintOptions options_;
  LineOutput results_;
  LineOutput notices_;
  std::unique_ptr<Style> style_;
  SyscallLines syscalls_;
  ProfileLines profile_{options_.format};
  FailureLines failures_;
  analysis::Timeline timeline_;
  analysis::SymbolNames symbols_;
  analysis::TableBuilder tables_;
  analysis::CallGraphs call_graphs_;
  std::map<uint32_t, ProbeState> probes_;
  std::unordered_map<uint32_t, EventLayout> layouts_;
  uint64_t start_ns_ = 0;
  bool adds_up_events_ = false;
  bool is_closed_ = false;
};

}  // namespace

std::unique_ptr<trace::Sink> make_printer(const PrintOptions& options) {
  return std::make_unique<Printer>(options);
}

}  // namespace weft::outputs
