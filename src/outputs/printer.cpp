#include "outputs/printer.h"

#include <fmt/format.h>

#include "base/overloaded.h"
#include "outputs/style.h"
#include "outputs/table_json.h"
#include "outputs/table_text.h"

namespace weft::outputs {
namespace {

class Printer final : public trace::Sink {
 public:
  explicit Printer(const PrintOptions& options)
      : options_(options),
        results_(options.results),
        notices_(options.notices),
        events_{results_.buffer(), is_json() ? &json_ : nullptr,
                results_.wants_colour() ? kColours : Palette{}},
        style_(is_json() ? make_json_style() : make_text_style(events_.palette)),
        totals_(options.make_view, {.lines = options.print_results}, options.format) {}

  Result<void> accept(const trace::Item& item) override {
    if (is_closed_) return results_.status();
    if (!prints_results()) {
      totals_.take_for_summary(item);
    } else if (!totals_.take(item)) {
      follow(item);
    }
    if (const auto* summary = std::get_if<trace::Summary>(&item)) close(summary);
    return results_.status();
  }

  Result<void> finish() override {
    if (!is_closed_) close(nullptr);
    return results_.status();
  }

 private:
  [[nodiscard]] bool is_json() const { return options_.format == Format::json; }
  [[nodiscard]] bool prints_results() const { return options_.print_results && results_.status(); }

  void follow(const trace::Item& item) {
    std::visit(Overloaded{[&](const trace::Run& run) {
                            start_ns_ = run.start.nanoseconds;
                            events_.time = TimeColumn(run, options_.text);
                            totals_.view().limit_rows(options_.text.most_rows);
                            timeline_.start(run);
                          },
                          [&](const trace::Schema& schema) { define(schema); },
                          [&](const trace::Events& events) {
                            if (options_.print_events) timeline_.add(events);
                          },
                          [&](const trace::Watermark& watermark) {
                            timeline_.advance(watermark);
                            results_.flush();
                          },
                          [&](const trace::Interim& interim) { print_interim(interim); },
                          [&](const trace::Reset& reset) { timeline_.advance_now(reset.watermark); },
                          [](const auto&) {}},
               item);
  }

  void define(const trace::Schema& schema) {
    const bool is_of_probe = schema.probe != 0 && schema.kind != trace::SchemaKind::kernel_event;
    layouts_[schema.id] = style_->lay_out(schema, schema.kind == trace::SchemaKind::call ? schema.function
                                                  : is_of_probe ? totals_.location_of(schema.probe)
                                                                : schema.name);
  }

  void print(const analysis::Event& event) {
    const auto layout = layouts_.find(event.schema);
    if (layout == layouts_.end() || !prints_results()) return;
    const size_t size = results_.buffer().size();
    if (!totals_.view().append_event(events_, {event, layout->second.schema, totals_.symbols()}))
      style_->append_event(events_, layout->second, event, {totals_.symbols(), event.space});
    has_printed_ |= results_.buffer().size() != size;
    results_.flush_if_full();
  }

  void print_interim(const trace::Interim& interim) {
    constexpr int kRuleWidth = 80;
    for (const trace::Aggregate& aggregate : interim.aggregates) totals_.take(aggregate);
    if (!interim.summary) return;
    timeline_.advance_now(interim.watermark);
    const Results results = totals_.results(&*interim.summary);
    const uint64_t time_ns = interim.summary->end.nanoseconds;
    const uint64_t elapsed_ns = time_ns - std::min(time_ns, start_ns_);
    if (is_json()) {
      json_.open_line("interval")
          .member("time_ns", time_ns)
          .member("elapsed_ns", elapsed_ns)
          .close_line(results_.buffer());
      json_.ending = [](JsonWriter& it) { it.member("interim", true); };
      write_results(results_, json_, results);
      write_closing(results_, json_, results, true);
    } else {
      const std::string title =
          fmt::format("--- totals after {:.2f} s ", static_cast<double>(elapsed_ns) / 1e9);
      const std::string tables = results_text(results, events_.palette);
      const std::string counts = closing_text(results, true);
      results_.buffer() += fmt::format("\n{:-<{}}\n{}{}{}{:-<{}}\n", title, kRuleWidth, tables,
                                       tables.empty() || counts.empty() ? "" : "\n", counts, "", kRuleWidth);
    }
    has_printed_ = true;
    results_.flush();
  }

  void print_totals(const Results& results) {
    if (is_json()) {
      if (prints_results()) write_results(results_, json_, results);
      return write_closing(results_, json_, results);
    }
    const std::string tables = prints_results() ? results_text(results, events_.palette) : "";
    results_.buffer().append(has_printed_ && !tables.empty() ? "\n" : "") += tables;
    notices_.buffer() += closing_text(results);
  }

  // A failure to print notices is not reported: there is nowhere left to report it.
  void close(const trace::Summary* summary) {
    timeline_.finish(summary != nullptr ? std::optional(summary->end) : std::nullopt);
    if (summary != nullptr || prints_results()) print_totals(totals_.results(summary));
    std::vector<Error> notices = summary != nullptr ? summary->notices : std::vector<Error>();
    if (timeline_.lost_order())
      notices.push_back(error("output.out_of_order", {{"limit", analysis::Timeline::kMaxHeldBytes}}));
    for (const Error& notice : notices)
      notices_.buffer() += format_error(notice, options_.format, Severity::notice);
    results_.flush();
    notices_.flush();
    is_closed_ = true;
  }

  PrintOptions options_;
  LineOutput results_;
  LineOutput notices_;
  JsonWriter json_;
  EventOutput events_;
  std::unique_ptr<Style> style_;
  Totals totals_;
  analysis::Timeline timeline_{[this](const analysis::Event& event) { print(event); }};
  std::unordered_map<uint32_t, EventLayout> layouts_;
  uint64_t start_ns_ = 0;
  bool has_printed_ = false;
  bool is_closed_ = false;
};

}  // namespace

std::unique_ptr<trace::Sink> make_printer(const PrintOptions& options) {
  return std::make_unique<Printer>(options);
}

}  // namespace weft::outputs
