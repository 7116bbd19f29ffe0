#include "outputs/message.h"
#include "outputs/spelling.h"
#include "outputs/style.h"

namespace weft::outputs {
namespace {

using namespace std::string_view_literals;
using trace::SchemaKind;

void write_origin(JsonWriter& json, const trace::Schema& schema, std::string_view location) {
  const bool is_of_probe =
      schema.kind != SchemaKind::kernel_event && (schema.kind != SchemaKind::mark || schema.probe != 0);
  if (!schema.name.empty() || !is_of_probe) json.member("name", schema.name);
  if (!is_of_probe) return;
  if (!schema.name.empty() && !schema.file.empty())
    json.member("file", schema.file).member("line", schema.line);
  if (analysis::is_of_span(schema.kind))
    json.member("span", schema.kind == SchemaKind::span_begin ? "begin" : "end");
  if (schema.ends != trace::Schema::Ends::nothing) json.member("span", "end");
  json.member("probe", location).key("function").text_or_null(schema.function);
}

class JsonStyle final : public Style {
 public:
  EventLayout lay_out(const trace::Schema& schema, std::string_view location) override {
    origin_of_.reset();
    JsonWriter origin;
    origin.open_object();
    write_origin(origin, schema, location);
    origin.close_object();
    EventLayout layout{.schema = schema, .heading = origin.take()};
    if (schema.format) layout.format = trace::parse_message_format(*schema.format);
    return layout;
  }

  void append_event(const EventOutput& output, const EventLayout& layout, const analysis::Event& event,
                    CodeNames names) override {
    JsonWriter& json = *output.json;
    const trace::Schema& schema = layout.schema;
    if (std::tuple(schema.id, event.pid, event.tid) != origin_of_) spell_origin(layout, event);
    json.open_object();
    json.key("type").raw(schema.kind == SchemaKind::mark           ? R"("mark")"sv
                         : schema.kind == SchemaKind::kernel_event ? R"("kernel")"sv
                                                                   : R"("event")"sv);
    json.member("time_ns", event.time_ns).members_of(origin_);
    write_values(json, schema, event.record, names);
    const analysis::SpanTracker::Place place = spans_.follow(schema, event);
    if (place.depth != 0 || analysis::is_of_span(schema.kind)) json.member("depth", place.depth);
    if (schema.kind == SchemaKind::span_end) json.member("duration_ns", place.duration_ns);
    if (schema.format)
      json.member("message", format_message(layout.format, schema.fields, event.record, names));
    if (!missing_.empty()) {
      json.key("missing").open_object();
      for (const auto& [name, status] : missing_) json.member(name, name_of(status));
      json.close_object();
    }
    if (!truncated_.empty()) json.member("truncated", truncated_);
    if (!sizes_.empty()) {
      json.key("sizes").open_object();
      for (const auto& [path, size] : sizes_) json.member(path, size);
      json.close_object();
    }
    json.close_line(output.out);
  }

 private:
  void spell_origin(const EventLayout& layout, const analysis::Event& event) {
    spare_.open_object();
    spare_.member("pid", event.pid).member("tid", event.tid).members_of(layout.heading);
    spare_.close_object();
    origin_ = spare_.take();
    origin_of_ = {layout.schema.id, event.pid, event.tid};
  }

  void write_values(JsonWriter& json, const trace::Schema& schema, ByteView record, CodeNames names) {
    missing_.clear();
    truncated_.clear();
    sizes_.clear();
    std::optional<analysis::SlotValue> stack;
    json.key("values").open_object();
    for (const trace::Field& field : shown_fields(schema)) {
      const analysis::FieldValue value(field, record);
      if (write_json_value(json.key(field.name), value, names, &sizes_)) truncated_.emplace_back(field.name);
      if (value.slot().is_missing()) missing_.emplace_back(field.name, value.slot().status);
      if (takes_lines(value)) stack = value.slot();
    }
    json.close_object();
    if (stack) Frames(names.symbols, names.space, *stack).write_locations(json);
  }

  analysis::SpanTracker spans_;
  JsonWriter spare_;
  // The members that the last event shares with its neighbours of the same schema and thread.
  std::string origin_;
  std::optional<std::tuple<uint32_t, int32_t, int32_t>> origin_of_;
  // Of the event at hand; members so that their memory is used again.
  std::vector<std::pair<std::string_view, trace::ValueStatus>> missing_;
  std::vector<std::string_view> truncated_;
  std::vector<CutContainer> sizes_;
};

}  // namespace

std::unique_ptr<Style> make_json_style() { return std::make_unique<JsonStyle>(); }

}  // namespace weft::outputs
