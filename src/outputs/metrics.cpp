#include "outputs/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <unordered_map>

#include "analysis/call_table.h"
#include "analysis/counter_ratios.h"
#include "analysis/exactness.h"
#include "analysis/syscall_totals.h"
#include "analysis/tables.h"
#include "base/overloaded.h"
#include "base/replacement_file.h"
#include "outputs/doubts.h"
#include "outputs/lock_metrics.h"
#include "outputs/metric_page.h"
#include "outputs/values.h"
#include "trace/records.h"

namespace weft::outputs {
namespace {

// Each row is at least one series, and Prometheus pays for every series that it has ever seen.
constexpr size_t kMostRowsAsMetrics = 10'000;

namespace family {

constexpr MetricFamily kRunning{"weft_running", "gauge",
                                "1 while the recording goes on, 0 once it has ended."};
constexpr MetricFamily kHits{"weft_hits_total", "counter", "Hits of a count action."};
constexpr MetricFamily kValue{"weft_value", "summary", "Values of a sum action."};
constexpr MetricFamily kDuration{"weft_duration_seconds", "summary", "Durations of a sum action."};
constexpr MetricFamily kMinimum{"weft_minimum", "gauge", "The least value of a min action."};
constexpr MetricFamily kShortest{"weft_minimum_seconds", "gauge", "The least duration of a min action."};
constexpr MetricFamily kMaximum{"weft_maximum", "gauge", "The greatest value of a max action."};
constexpr MetricFamily kLongest{"weft_maximum_seconds", "gauge", "The greatest duration of a max action."};
constexpr MetricFamily kValues{"weft_distribution", "histogram", "Values of a hist action."};
constexpr MetricFamily kDurations{"weft_distribution_seconds", "histogram", "Durations of a hist action."};
constexpr MetricFamily kRowsLeftOut{"weft_rows_left_out", "gauge", "Rows of a table that this file lacks."};
constexpr MetricFamily kEvents{"weft_events_total", "counter", "Events that a probe has recorded."};
constexpr MetricFamily kLost{"weft_lost_total", "counter", "Events and hits that a probe has lost."};
constexpr MetricFamily kFaults{"weft_faults_total", "counter",
                               "Hits at which a probe could not read a value."};
constexpr MetricFamily kUnwound{"weft_unwound_total", "counter", "Calls that left without returning."};
constexpr MetricFamily kExact{"weft_exact", "gauge",
                              "1 if a probe's hits are the source's; else 0, for each reason."};
constexpr MetricFamily kFunctionExact{"weft_function_exact", "gauge",
                                      "1 if a function's calls are the source's; else 0, with the reason."};
constexpr MetricFamily kKernelEvents{"weft_kernel_events_total", "counter",
                                     "Kernel events that were recorded."};
constexpr MetricFamily kKernelLost{"weft_kernel_lost_total", "counter", "Kernel events that were lost."};
constexpr MetricFamily kCalls{"weft_syscalls_total", "counter", "System calls."};
constexpr MetricFamily kCallErrors{"weft_syscall_errors_total", "counter", "System calls that failed."};
constexpr MetricFamily kCallTime{"weft_syscall_seconds_total", "counter", "Time spent in system calls."};
constexpr MetricFamily kSamples{"weft_samples_total", "counter", "Samples that were taken."};
constexpr MetricFamily kSamplesLost{"weft_samples_lost_total", "counter", "Samples that were lost."};
constexpr MetricFamily kUnsampled{"weft_unsampled_seconds_total", "counter",
                                  "CPU time that is in no sample."};
constexpr MetricFamily kPerfEvents{"weft_perf_events_total", "counter", "Occurrences of a perf event."};
constexpr MetricFamily kPerfTime{"weft_perf_seconds_total", "counter", "The time on a perf event's clock."};
constexpr MetricFamily kFunctionCalls{"weft_function_calls_total", "counter", "Calls of a function."};
constexpr MetricFamily kSelfTime{"weft_function_self_seconds_total", "counter", "Time in a function itself."};
constexpr MetricFamily kTotalTime{"weft_function_seconds_total", "counter",
                                  "Time in a function and its callees."};

}  // namespace family

std::string metric_number(const analysis::Number& number, bool is_duration = false) {
  const auto* integer = std::get_if<analysis::Int128>(&number);
  if (integer != nullptr && !is_duration) return fmt::format("{}", *integer);
  const double plain = integer != nullptr ? static_cast<double>(*integer) : std::get<double>(number);
  if (std::isnan(plain)) return "NaN";
  if (std::isinf(plain)) return plain > 0 ? "+Inf" : "-Inf";
  return fmt::format("{}", is_duration ? plain / 1e9 : plain);
}

// As in a table, but a string has no quotes, and a stack is one line.
std::string label_value_of(const analysis::FieldValue& value, CodeNames names) {
  std::string text;
  if (takes_lines(value)) {
    append_json_value(text, value, names);
  } else {
    append_text_value(text, value, names);
  }
  return text.size() >= 2 && text.front() == '"' && text.back() == '"' ? text.substr(1, text.size() - 2)
                                                                       : text;
}

// All rows have the same buckets, so that they can be added up.
std::pair<size_t, size_t> buckets_in_use(const analysis::Table& table) {
  size_t first = kHistogramBuckets;
  size_t end = 0;
  for (const analysis::Row& row : table.rows) {
    for (size_t bucket = 0; bucket < row.totals.buckets.size(); bucket++) {
      if (row.totals.buckets[bucket] == 0) continue;
      first = std::min(first, bucket);
      end = std::max(end, bucket + 1);
    }
  }
  return {first, end};
}

void add_distribution(MetricPage& page, const MetricLabels& labels, const analysis::Totals& totals,
                      std::pair<size_t, size_t> buckets, bool is_duration) {
  const MetricFamily& chosen = is_duration ? family::kDurations : family::kValues;
  uint64_t count = 0;
  for (size_t bucket = buckets.first; bucket < buckets.second; bucket++) {
    count += totals.buckets[bucket];
    page.add(chosen, labels.with_bound(metric_number(analysis::bucket_bounds(bucket).high, is_duration)),
             std::to_string(count), "_bucket");
  }
  page.add(chosen, labels.with_bound("+Inf"), std::to_string(count), "_bucket");
  page.add(chosen, labels, std::to_string(count), "_count");
}

void add_table_metrics(MetricPage& page, const MetricLabels& of_probe, const analysis::Table& table) {
  using Kind = trace::AggregateKind;
  const trace::Aggregation& aggregation = table.aggregation;
  const bool is_time = aggregation.is_duration && aggregation.kind != Kind::count;
  MetricLabels of_table = of_probe.with("action", std::to_string(aggregation.action + 1));
  if (!aggregation.expression.empty()) of_table = of_table.with("expression", aggregation.expression);
  const std::pair<size_t, size_t> buckets = buckets_in_use(table);
  const size_t shown = std::min(table.rows.size(), kMostRowsAsMetrics);
  if (shown < table.rows.size())
    page.add(family::kRowsLeftOut, of_table, std::to_string(table.rows.size() - shown));

  for (const analysis::Row& row : std::span(table.rows).first(shown)) {
    if (!row.totals.value) continue;
    MetricLabels labels = of_table;
    for (size_t index = 0; index < std::min(row.key.size(), table.key_names.size()); index++)
      labels = labels.with(table.key_names[index], row.key[index]);
    const std::string value = metric_number(*row.totals.value, is_time);
    if (aggregation.kind == Kind::count) page.add(family::kHits, labels, value);
    if (aggregation.kind == Kind::min)
      page.add(is_time ? family::kShortest : family::kMinimum, labels, value);
    if (aggregation.kind == Kind::max) page.add(is_time ? family::kLongest : family::kMaximum, labels, value);
    if (aggregation.kind == Kind::hist) add_distribution(page, labels, row.totals, buckets, is_time);
    if (aggregation.kind != Kind::sum) continue;
    page.add(is_time ? family::kDuration : family::kValue, labels, value, "_sum");
    page.add(is_time ? family::kDuration : family::kValue, labels, std::to_string(row.totals.count),
             "_count");
  }
}

void add_perf_metrics(MetricPage& page, const MetricLabels& labels, const trace::Summary& summary) {
  if (const std::optional<trace::SamplingTotals>& samples = summary.sampling) {
    page.add(family::kSamples, labels.with("event", samples->event), std::to_string(samples->taken));
    page.add(family::kSamplesLost, labels.with("event", samples->event), std::to_string(samples->lost));
    if (samples->unsampled_ns)
      page.add(family::kUnsampled, labels.with("event", samples->event),
               metric_number(analysis::Int128{*samples->unsampled_ns}, true));
  }
  for (const trace::Counter& counter : summary.counters) {
    if (const std::optional<uint64_t> count = analysis::estimated_count(counter)) {
      page.add(counter.is_duration ? family::kPerfTime : family::kPerfEvents,
               labels.with("event", counter.event),
               metric_number(analysis::Int128{*count}, counter.is_duration));
    }
  }
}

void add_exactness(MetricPage& page, const MetricFamily& family, const MetricLabels& labels,
                   std::span<const Error> doubts) {
  if (doubts.empty()) page.add(family, labels, "1");
  for (const Error& doubt : doubts) page.add(family, labels.with("reason", doubt.name), "0");
}

// The address keeps namesakes apart. The kernel's are a secret, but for their place in a page.
void add_function_metrics(MetricPage& page, const MetricLabels& of_recording, const trace::CallGraph& graph) {
  const std::vector<analysis::CallRow> rows = analysis::call_rows(graph);
  const size_t shown = std::min(rows.size(), kMostRowsAsMetrics);
  if (shown < rows.size()) page.add(family::kRowsLeftOut, of_recording, std::to_string(rows.size() - shown));
  for (const auto& [function, tally, callers, callees] : std::span(rows).first(shown)) {
    const uint64_t address =
        graph.is_in_kernel ? function->address.value % kPageSize : function->address.value;
    const MetricLabels labels = of_recording.with("function", function->name)
                                    .with("module", std::string(analysis::module_name_of(*function)))
                                    .with("address", fmt::format("{:#x}", address));
    page.add(family::kFunctionCalls, labels, std::to_string(tally.calls));
    add_exactness(page, family::kFunctionExact, labels, none_or_one(function->doubt));
    page.add(family::kSelfTime, labels, metric_number(analysis::Int128{tally.self_ns}, true));
    page.add(family::kTotalTime, labels, metric_number(analysis::Int128{tally.total_ns}, true));
  }
}

class MetricsFile final : public trace::Sink {
 public:
  // The node exporter joins all files of a folder, and the file's name keeps their series apart.
  MetricsFile(std::string path, std::function<void(const Error&)> notify)
      : path_(std::move(path)),
        notify_(std::move(notify)),
        labels_(MetricLabels().with("recording", std::filesystem::path(path_).stem().string())) {}

  Result<void> accept(const trace::Item& item) override {
    std::visit(
        Overloaded{[&](const trace::Probe& it) { locations_[it.id] = it.location; },
                   [&](const trace::Schema& it) { define(it); },
                   [&](const trace::Symbol& it) { symbols_.add(it); },
                   [&](const trace::Events& it) { add_calls(it.records); },
                   [&](const trace::Aggregate& it) { add(it); }, [&](const trace::Reset&) { calls_ = {}; },
                   [&](const trace::CallGraph& it) { call_graphs_.take(it); },
                   [&](const trace::Interim& it) {
                     for (const trace::Aggregate& aggregate : it.aggregates) add(aggregate);
                     if (it.summary) update(*it.summary, true);
                   },
                   [&](const trace::Summary& it) { update(it, false); }, [](const auto&) {}},
        item);
    return {};
  }

  Result<void> finish() override { return {}; }

  Result<void> write(const trace::Summary& summary, bool is_running) {
    MetricPage page;
    page.add(family::kRunning, labels_, is_running ? "1" : "0");
    for (const analysis::Table& table : tables_.take())
      add_table_metrics(page, labels_of(table.aggregation.probe), table);
    add_counts(page, summary);
    add_perf_metrics(page, labels_, summary);
    for (const trace::CallGraph& graph : call_graphs_.all()) add_function_metrics(page, labels_, graph);
    if (summary.locks) add_lock_metrics(page, labels_, *summary.locks);
    for (const analysis::CallTotals& call : calls_.by_call()) {
      const MetricLabels labels = labels_.with("syscall", call.name);
      page.add(family::kCalls, labels, std::to_string(call.calls));
      page.add(family::kCallErrors, labels, std::to_string(call.errors));
      page.add(family::kCallTime, labels, metric_number(analysis::Int128{call.total_ns}, true));
    }
    ReplacementFile file = WEFT_TRY(ReplacementFile::create(path_, ReplacementFile::Readers::as_before));
    WEFT_TRY(file.write(as_bytes(page.text())));
    return file.commit();
  }

 private:
  void define(const trace::Schema& schema) {
    schemas_[schema.id] = schema;
    if (schema.kind == trace::SchemaKind::system_call) call_schemas_.push_back(schema.id);
  }

  void add_calls(ByteView records) {
    if (call_schemas_.empty()) return;
    while (const std::optional<trace::RecordFrame> frame = trace::first_record(records)) {
      const bool is_call = std::ranges::count(call_schemas_, frame->schema) != 0;
      if (const auto call = is_call ? syscalls::read_record(records.first(frame->size)) : std::nullopt)
        calls_.add(*call);
      records = records.subspan(frame->size);
    }
  }

  void add(const trace::Aggregate& aggregate) {
    const trace::Schema& keys = schemas_[aggregate.aggregation.schema];
    tables_.add(aggregate, keys, [&](const trace::AggregateRow& row) {
      analysis::Key key;
      for (const trace::Field& field : keys.fields)
        key.push_back(label_value_of({field, row.key}, {symbols_, row.space}));
      return key;
    });
  }

  MetricLabels labels_of(uint32_t probe) {
    return labels_.with("probe", locations_[probe]).with("probe_id", std::to_string(probe));
  }

  void add_counts(MetricPage& page, const trace::Summary& summary) {
    for (const trace::ProbeTotals& totals : summary.probes) {
      const MetricLabels labels = labels_of(totals.probe);
      page.add(family::kEvents, labels, std::to_string(totals.events));
      page.add(family::kFaults, labels, std::to_string(totals.faults));
      page.add(family::kUnwound, labels, std::to_string(totals.unwound));
      add_exactness(page, family::kExact, labels, analysis::doubts_about(totals));
      page.add(family::kLost, labels.with("cause", "ring_full"), std::to_string(totals.lost_ring_full));
      page.add(family::kLost, labels.with("cause", "table_full"), std::to_string(totals.lost_table_full));
      page.add(family::kLost, labels.with("cause", "in_kernel"), std::to_string(totals.lost_in_kernel));
      if (totals.lost_no_slot != 0)
        page.add(family::kLost, labels.with("cause", "no_slot"), std::to_string(totals.lost_no_slot));
    }
    // Two sources can have a category of the same name.
    std::map<std::string, std::array<uint64_t, 4>> categories;
    for (const trace::KernelTotals& totals : summary.kernel) {
      std::array<uint64_t, 4>& sums = categories[totals.category];
      sums = {sums[0] + totals.events, sums[1] + totals.lost_ring_full, sums[2] + totals.lost_table_full,
              sums[3] + totals.lost_nested};
    }
    for (const auto& [category, sums] : categories) {
      const auto [events, ring_full, table_full, nested] = sums;
      const MetricLabels labels = labels_.with("category", category);
      page.add(family::kKernelEvents, labels, std::to_string(events));
      page.add(family::kKernelLost, labels.with("cause", "ring_full"), std::to_string(ring_full));
      page.add(family::kKernelLost, labels.with("cause", "table_full"), std::to_string(table_full));
      page.add(family::kKernelLost, labels.with("cause", "nested"), std::to_string(nested));
    }
  }

  // The recording goes on, and a run of failures is reported once.
  void update(const trace::Summary& summary, bool is_running) {
    const Result<void> written = write(summary, is_running);
    if (!written && !is_failing_) notify_(written.error());
    is_failing_ = !written;
  }

  std::string path_;
  std::function<void(const Error&)> notify_;
  MetricLabels labels_;
  std::map<uint32_t, std::string> locations_;
  std::unordered_map<uint32_t, trace::Schema> schemas_;
  std::vector<uint32_t> call_schemas_;
  analysis::SymbolNames symbols_;
  analysis::TableBuilder tables_;
  analysis::SyscallTotals calls_;
  analysis::CallGraphs call_graphs_;
  bool is_failing_ = false;
};

}  // namespace

Result<std::unique_ptr<trace::Sink>> keep_metrics_in(const std::string& path,
                                                     std::function<void(const Error&)> notify) {
  auto file = std::make_unique<MetricsFile>(path, std::move(notify));
  WEFT_TRY(file->write({}, true));
  return file;
}

}  // namespace weft::outputs
