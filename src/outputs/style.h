// What differs between printing as text and as JSON Lines.
#pragma once

#include <memory>
#include <string>

#include "analysis/spans.h"
#include "analysis/symbol_names.h"
#include "analysis/tables.h"
#include "analysis/timeline.h"
#include "outputs/values.h"
#include "trace/message_format.h"

namespace weft::outputs {

// A schema, with the parts of its lines that are the same for every event.
struct EventLayout {
  trace::Schema schema;
  std::string heading;
  size_t heading_width = 0;
  std::vector<std::string> field_prefixes;  // of those that are shown
  uint64_t events = 0;
  std::vector<trace::FormatPart> format;
};

// All but the one that pairs the records of a span.
inline std::span<const trace::Field> shown_fields(const trace::Schema& schema) {
  const bool hides_last = analysis::is_of_span(schema.kind) && !schema.fields.empty();
  return std::span(schema.fields).first(schema.fields.size() - (hides_last ? 1 : 0));
}

// How a probe did.
struct ProbeOutcome {
  std::string_view location;
  const trace::ProbeTotals& totals;
  bool has_summary = true;                  // without one, only `totals.events` is known
  std::optional<uint64_t> aggregated_hits;  // if it aggregates
  bool only_counts_calls = false;           // for a call graph, so it has no events to speak of
  bool is_brief = false;                    // without its sites, and in text without advice
};

// Each `append` adds whole lines.
class Style {
 public:
  virtual ~Style() = default;

  virtual void start(const trace::Run& /*run*/) {}
  virtual EventLayout lay_out(const trace::Schema& schema, std::string_view location) = 0;
  virtual void append_event(std::string& out, const EventLayout& layout, const analysis::Event& event,
                            CodeNames names) = 0;
  [[nodiscard]] virtual std::string key_cell(const analysis::FieldValue& value, CodeNames names) const = 0;
  virtual void append_table(std::string& out, const analysis::Table& table, std::string_view location) = 0;
  virtual void append_outcome(std::string& out, const ProbeOutcome& outcome) const = 0;
  virtual void append_kernel_outcome(std::string& out, const trace::KernelTotals& totals) const = 0;
};

std::unique_ptr<Style> make_text_style(bool colour);
std::unique_ptr<Style> make_json_style();

}  // namespace weft::outputs
