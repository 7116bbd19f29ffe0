#include "outputs/metrics.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "analysis/exactness.h"
#include "base/replacement_file.h"
#include "outputs/metric_page.h"
#include "outputs/quantiles.h"
#include "outputs/table_text.h"

namespace weft::outputs {
namespace {

using trace::ColumnType;
using trace::Role;

// Prometheus pays for every series that it has ever seen.
constexpr size_t kMostSeriesOfATable = 10'000;

std::string metric_number(const trace::Cell& cell, bool is_duration) {
  if (cell.get<trace::Integer>() != nullptr && !is_duration) return fmt::to_string(cell.integer());
  const auto plain = static_cast<double>(cell.number());
  if (std::isnan(plain)) return "NaN";
  if (std::isinf(plain)) return plain > 0 ? "+Inf" : "-Inf";
  return fmt::format("{}", is_duration ? plain / 1e9 : plain);
}

// As in a table, but a string has no quotes, a frame is its name, and a stack is one line.
std::string label_value_of(const trace::Table& table, size_t column, const trace::Cell& cell) {
  if (const auto* stack = cell.get<trace::StackId>();
      stack != nullptr && table.columns[column].type == ColumnType::stack) {
    JsonWriter json;
    Frames(*table.stacks, *stack).write_names(json);
    return json.take();
  }
  if (const trace::Symbol* symbol = table.symbol_in(cell)) return symbol->functions.front();
  const std::string text = cell_text(table, column, cell);
  return text.size() >= 2 && text.front() == '"' && text.back() == '"' ? text.substr(1, text.size() - 2)
                                                                       : text;
}

// The rows of a table that have the same labels.
struct Series {
  MetricLabels labels;
  trace::Row sum;
};

// All series have the same buckets, so that they can be added up.
void add_histograms(MetricPage& page, const trace::Column& column, size_t index,
                    const std::map<std::string, Series>& all) {
  size_t first = SIZE_MAX;
  size_t end = 0;
  for (const auto& [text, series] : all) {
    const auto* histogram = series.sum[index].get<trace::Histogram>();
    for (size_t bucket = 0; histogram != nullptr && bucket < histogram->buckets.size(); bucket++) {
      if (histogram->buckets[bucket] == 0) continue;
      first = std::min(first, bucket);
      end = std::max(end, bucket + 1);
    }
  }
  for (const auto& [text, series] : all) {
    const auto* histogram = series.sum[index].get<trace::Histogram>();
    if (histogram == nullptr) continue;
    uint64_t count = 0;
    for (size_t bucket = first; bucket < end; bucket++) {
      count += bucket < histogram->buckets.size() ? histogram->buckets[bucket] : 0;
      const analysis::Int128 high = bucket_bounds(bucket).high;
      const trace::Cell bound = histogram->is_of_floats
                                    ? trace::Cell(std::nextafter(static_cast<double>(high + 1), -HUGE_VAL))
                                    : high;
      page.add(column.metric + "_bucket", column.help,
               series.labels.with_reserved("le", metric_number(bound, column.type == ColumnType::duration)),
               std::to_string(count));
    }
    page.add(column.metric + "_bucket", column.help, series.labels.with_reserved("le", "+Inf"),
             std::to_string(count));
  }
}

void add_measure(MetricPage& page, const trace::Column& column, const trace::Cell& cell,
                 const MetricLabels& labels) {
  if (const auto* doubts = cell.get<trace::Doubts>()) {
    if (doubts->reasons.empty()) page.add(column.metric, column.help, labels, "1");
    for (const Error& doubt : doubts->reasons)
      page.add(column.metric, column.help, labels.with("reason", doubt.name), "0");
  } else if (cell.get<std::shared_ptr<const trace::Distribution>>() != nullptr) {
    for (const Quantile& quantile : kQuantiles) {
      page.add(column.metric, column.help, labels.with_reserved("quantile", quantile.label),
               metric_number(value_at(cell, quantile), column.type == ColumnType::duration));
    }
  } else if (cell.get<trace::Integer>() != nullptr || cell.get<double>() != nullptr) {
    page.add(column.metric, column.help, labels, metric_number(cell, column.type == ColumnType::duration));
  }
}

// Returns how many rows it has left out.
size_t add_table_metrics(MetricPage& page, const MetricLabels& of_table, const trace::Table& table) {
  std::vector<size_t> keys;
  std::vector<size_t> measures;
  for (size_t column = 0; column < table.columns.size(); column++) {
    if (!table.columns[column].metric.empty())
      (table.columns[column].role == Role::key ? keys : measures).push_back(column);
  }
  if (measures.empty()) return 0;
  std::map<std::string, Series> all;
  size_t left_out = 0;
  for (const trace::Row& row : table.rows) {
    MetricLabels labels = of_table;
    for (const size_t key : keys)
      labels = labels.with(table.columns[key].metric, label_value_of(table, key, row[key]));
    if (const auto known = all.find(labels.text()); known != all.end()) {
      table.merge(known->second.sum, row);
    } else if (all.size() < kMostSeriesOfATable) {
      all.try_emplace(labels.text(), Series{labels, row});
    } else {
      left_out++;
    }
  }
  for (const size_t measure : measures) add_histograms(page, table.columns[measure], measure, all);
  for (const auto& [text, series] : all) {
    for (const size_t measure : measures)
      add_measure(page, table.columns[measure], series.sum[measure], series.labels);
  }
  return left_out;
}

// All tables, and the counts of the closing summary as further ones.
trace::TableList with_counts(const Results& results) {
  const auto counter = [](const char* metric, const char* help) {
    return trace::Column{"", ColumnType::count, Role::sum, "", metric, help};
  };
  const auto label = [](const char* name) {
    return trace::Column{"", ColumnType::plain, Role::key, "", name};
  };
  trace::Table probes{
      .columns = {label("probe"), label("probe_id"),
                  counter("weft_events_total", "Events that a probe has recorded."),
                  counter("weft_faults_total", "Hits at which a probe could not read a value."),
                  counter("weft_unwound_total", "Calls that left without returning."),
                  counter("weft_exact", "1 if a probe's hits are the source's; else 0, for each reason.")}};
  trace::Table lost{.columns = {label("probe"), label("probe_id"), label("cause"),
                                counter("weft_lost_total", "Events and hits that a probe has lost.")}};
  for (const ProbeOutcome& outcome : results.probes) {
    const trace::ProbeTotals& it = outcome.totals;
    probes.rows.push_back({{outcome.location, it.probe, it.events, it.faults, it.unwound,
                            trace::Doubts{analysis::doubts_about(it)}}});
    lost.rows.push_back({{outcome.location, it.probe, "ring_full", it.lost_ring_full}});
    lost.rows.push_back({{outcome.location, it.probe, "table_full", it.lost_table_full}});
    lost.rows.push_back({{outcome.location, it.probe, "in_kernel", it.lost_in_kernel}});
    if (it.lost_no_slot != 0) lost.rows.push_back({{outcome.location, it.probe, "no_slot", it.lost_no_slot}});
  }
  trace::Table kernel{.columns = {label("category"),
                                  counter("weft_kernel_events_total", "Kernel events that were recorded.")}};
  trace::Table kernel_lost{.columns = {label("category"), label("cause"),
                                       counter("weft_kernel_lost_total", "Kernel events that were lost.")}};
  for (const trace::KernelTotals& it : results.summary->kernel) {
    kernel.rows.push_back({{it.category, it.events}});
    kernel_lost.rows.push_back({{it.category, "ring_full", it.lost_ring_full}});
    kernel_lost.rows.push_back({{it.category, "table_full", it.lost_table_full}});
    kernel_lost.rows.push_back({{it.category, "nested", it.lost_nested}});
    if (it.lost_not_shown != 0) kernel_lost.rows.push_back({{it.category, "not_shown", it.lost_not_shown}});
  }
  trace::TableList tables = results.all_tables();
  for (trace::Table* table : {&probes, &lost, &kernel, &kernel_lost}) add_table(tables, std::move(*table));
  return tables;
}

class MetricsFile final : public trace::Sink {
 public:
  // The node exporter joins all files of a folder, and the file's name keeps their series apart.
  MetricsFile(std::string path, ViewMaker make_view, std::function<void(const Error&)> notify)
      : path_(std::move(path)),
        notify_(std::move(notify)),
        labels_(MetricLabels().with("recording", std::filesystem::path(path_).stem().string())),
        totals_(make_view, {}, Format::text) {}

  Result<void> accept(const trace::Item& item) override {
    totals_.take(item);
    if (const auto* interim = std::get_if<trace::Interim>(&item)) {
      for (const trace::Aggregate& aggregate : interim->aggregates) totals_.take(aggregate);
      if (interim->summary) update(*interim->summary, true);
    }
    if (const auto* summary = std::get_if<trace::Summary>(&item)) update(*summary, false);
    return {};
  }

  Result<void> finish() override { return {}; }

  Result<void> write(const trace::Summary& summary, bool is_running) {
    MetricPage page;
    page.add("weft_running", "1 while the recording goes on, 0 once it has ended.", labels_,
             is_running ? "1" : "0");
    for (const auto& table : with_counts(totals_.results(&summary))) {
      MetricLabels labels = labels_;
      for (const auto& [name, value] : table->labels) labels = labels.with(name, value);
      if (const size_t left_out = add_table_metrics(page, labels, *table))
        page.add(table->left_out_metric, "Rows of a table that this file lacks.", labels,
                 std::to_string(left_out));
    }
    ReplacementFile file = WEFT_TRY(ReplacementFile::create(path_, ReplacementFile::Readers::as_before));
    WEFT_TRY(file.write(as_bytes(page.text())));
    return file.commit();
  }

 private:
  // The recording goes on, and a run of failures is reported once.
  void update(const trace::Summary& summary, bool is_running) {
    const Result<void> written = write(summary, is_running);
    if (!written && !is_failing_) notify_(written.error());
    is_failing_ = !written;
  }

  std::string path_;
  std::function<void(const Error&)> notify_;
  MetricLabels labels_;
  Totals totals_;
  bool is_failing_ = false;
};

}  // namespace

Result<std::unique_ptr<trace::Sink>> keep_metrics_in(const std::string& path, ViewMaker make_view,
                                                     std::function<void(const Error&)> notify) {
  auto file = std::make_unique<MetricsFile>(path, make_view, std::move(notify));
  WEFT_TRY(file->write({}, true));
  return file;
}

}  // namespace weft::outputs
