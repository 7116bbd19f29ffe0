// Events as text or as JSON Lines.
#pragma once

#include <memory>
#include <string>

#include "analysis/spans.h"
#include "analysis/symbol_names.h"
#include "analysis/timeline.h"
#include "outputs/values.h"
#include "outputs/view.h"
#include "trace/message_format.h"

namespace weft::outputs {

// A schema, with the parts of its lines that are the same for every event.
struct EventLayout {
  trace::Schema schema;
  std::string heading;
  size_t heading_width = 0;
  std::vector<std::string> field_prefixes;  // of those that are shown
  std::vector<trace::FormatPart> format;
};

// All but the one that pairs the records of a span.
inline std::span<const trace::Field> shown_fields(const trace::Schema& schema) {
  const bool hides_last = analysis::is_of_span(schema.kind) && !schema.fields.empty();
  return std::span(schema.fields).first(schema.fields.size() - (hides_last ? 1 : 0));
}

class Style {
 public:
  virtual ~Style() = default;

  virtual EventLayout lay_out(const trace::Schema& schema, std::string_view location) = 0;
  // Adds whole lines.
  virtual void append_event(const EventOutput& output, const EventLayout& layout,
                            const analysis::Event& event, CodeNames names) = 0;
};

std::unique_ptr<Style> make_text_style(const Palette& palette);
std::unique_ptr<Style> make_json_style();

}  // namespace weft::outputs
