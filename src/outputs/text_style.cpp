#include <fmt/format.h>

#include <algorithm>

#include "base/names.h"
#include "outputs/escape.h"
#include "outputs/message.h"
#include "outputs/spelling.h"
#include "outputs/style.h"

namespace weft::outputs {
namespace {

constexpr size_t kFractionWidth = 9;
constexpr size_t kTidWidth = 7;
// One long name is not allowed to push every line's values aside.
constexpr size_t kMaxProbeWidth = 40;
constexpr size_t kSpanIndent = 2;
constexpr size_t kMostIndentedSpans = 32;
// The column has room for this many, if there are spans.
constexpr size_t kUsualSpanDepth = 3;
constexpr size_t kRegistersPerLine = 4;

void append_right_aligned(std::string& out, auto number, size_t width, char fill) {
  const fmt::format_int digits(number);
  out.append(width - std::min(width, digits.size()), fill).append(digits.data(), digits.size());
}

// Whether the location is "[MODULE!]function", perhaps with ":return" or an offset.
bool names_function(std::string_view location, std::string_view function) {
  const size_t start = location.rfind(function);
  if (start == std::string_view::npos) return false;
  const std::string_view rest = location.substr(start + function.size());
  return (start == 0 || location[start - 1] == '!' || location[start - 1] == '@' ||
          location.starts_with("tracepoint:syscalls:")) &&
         (rest.empty() || rest == ":return" || rest.starts_with('+'));
}

std::string label_of(const trace::Schema& schema, std::string_view location) {
  if (schema.kind == trace::SchemaKind::mark)
    return schema.probe != 0 ? fmt::format("[{}] {}", schema.name, location) : "[" + schema.name + "]";
  if (schema.kind == trace::SchemaKind::span_begin) return schema.name + " {";
  if (schema.kind == trace::SchemaKind::span_end) return "} " + schema.name;
  if (schema.line != 0) return schema.name;
  if (schema.ends != trace::Schema::Ends::nothing) return fmt::format("{} (end {})", location, schema.name);
  const bool is_one_of_many = schema.probe != 0 && !schema.name.empty() && has_wildcard(location);
  std::string site = is_one_of_many ? "usdt:" + schema.name : std::string(location);
  if (schema.function.empty() || names_function(location, schema.function)) return site;
  return fmt::format("{} ({})", site, schema.function);
}

bool is_register_of_mark(const trace::Schema& schema, size_t field) {
  return schema.kind == trace::SchemaKind::mark && schema.fields[field].name.starts_with('$');
}

class TextStyle final : public Style {
 public:
  explicit TextStyle(const Palette& palette) : palette_(palette) {}

  EventLayout lay_out(const trace::Schema& schema, std::string_view location) override {
    const std::string label = escape_for_terminal(label_of(schema, location));
    EventLayout layout{
        .schema = schema,
        .heading = fmt::format("{}  {}", palette_.reset, palette_.painted(palette_.strong, label)),
        .heading_width = display_width(label)};
    for (const trace::Field& field : shown_fields(schema)) {
      layout.field_prefixes.push_back(palette_.painted(palette_.name, escape_for_terminal(field.name)) +
                                      " = ");
    }
    if (schema.format) layout.format = trace::parse_message_format(*schema.format);
    const size_t room = analysis::is_of_span(schema.kind) ? kUsualSpanDepth * kSpanIndent : 0;
    probe_width_ = std::max(probe_width_, std::min(layout.heading_width + room, kMaxProbeWidth));
    return layout;
  }

  void append_event(const EventOutput& output, const EventLayout& layout, const analysis::Event& event,
                    CodeNames names) override {
    std::string& out = output.out;
    if (!std::exchange(has_printed_, true)) append_column_titles(out, output.time);
    out += palette_.faint;
    output.time.append(out, event.time_ns, kFractionWidth);
    append_right_aligned(out, event.tid, kTidWidth + 2, ' ');
    const analysis::SpanTracker::Place place = spans_.follow(layout.schema, event);
    const size_t indent = kSpanIndent * std::min(place.depth, kMostIndentedSpans);
    out.append(indent, ' ') += layout.heading;
    const size_t gap = probe_width_ - std::min(probe_width_, indent + layout.heading_width) + 2;
    stacks_.clear();
    if (layout.schema.kind == trace::SchemaKind::span_end) {
      append_span_duration(out.append(gap, ' '), place.duration_ns);
    } else if (layout.schema.format) {
      append_message(out.append(gap, ' '), layout, event.record, names);
    } else {
      append_values(out, layout, event.record, names, gap);
    }
    if (layout.schema.line != 0 && layout.schema.kind != trace::SchemaKind::span_end)
      append_source_line(out.append(layout.field_prefixes.empty() && !layout.schema.format ? gap : 2, ' '),
                         layout.schema);
    out += stacks_;
    out += '\n';
  }

 private:
  void append_column_titles(std::string& out, const TimeColumn& time) const {
    const std::string titles = fmt::format("{}  {:>{}}  {:{}}  VALUES", time.title(kFractionWidth), "TID",
                                           kTidWidth, "PROBE", probe_width_);
    out += palette_.painted(palette_.faint, titles) + '\n';
  }

  static void append_span_duration(std::string& out, std::optional<uint64_t> nanoseconds) {
    if (nanoseconds) return append_duration(out, *nanoseconds);
    out += "<its begin is not in the trace>";
  }

  static void append_message(std::string& out, const EventLayout& layout, ByteView record, CodeNames names) {
    std::string message = format_message(layout.format, layout.schema.fields, record, names);
    if (message.ends_with('\n')) message.pop_back();
    out += escape_for_terminal(message);
  }

  void append_source_line(std::string& out, const trace::Schema& schema) const {
    const std::string_view file = file_name(schema.file);
    out += palette_.painted(palette_.faint, fmt::format("({}:{})", escape_for_terminal(file), schema.line));
  }

  // Stacks go to stacks_.
  void append_values(std::string& out, const EventLayout& layout, ByteView record, CodeNames names,
                     size_t gap) {
    bool is_first = true;
    size_t registers = 0;
    for (size_t index = 0; index < layout.field_prefixes.size(); index++) {
      const analysis::FieldValue value(layout.schema.fields[index], record);
      if (takes_lines(value)) {
        append_text_value(stacks_, value, names);
        continue;
      }
      if (std::exchange(is_first, false)) {
        out.append(gap, ' ');
      } else if (is_register_of_mark(layout.schema, index) && registers++ % kRegistersPerLine == 0) {
        out += "\n    ";
      } else {
        out += ", ";
      }
      out += layout.field_prefixes[index];
      append_text_value(out, value, names);
    }
  }

  Palette palette_;
  analysis::SpanTracker spans_;
  size_t probe_width_ = std::string_view("PROBE").size();
  bool has_printed_ = false;
  std::string stacks_;  // of the event at hand, to follow its line
};

}  // namespace

std::unique_ptr<Style> make_text_style(const Palette& palette) {
  return std::make_unique<TextStyle>(palette);
}

}  // namespace weft::outputs
