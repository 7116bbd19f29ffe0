#include <fmt/format.h>

#include <iterator>

#include "analysis/exactness.h"
#include "error/catalogue.h"
#include "outputs/doubts.h"
#include "outputs/escape.h"
#include "outputs/message.h"
#include "outputs/spelling.h"
#include "outputs/style.h"

namespace weft::outputs {
namespace {

template <typename List>
void append_list(std::string& out, const List& list, auto append_element) {
  out += '[';
  for (const auto& element : list) {
    if (&element != list.data()) out += ',';
    append_element(out, element);
  }
  out += ']';
}

void append_buckets(std::string& out, const std::vector<uint64_t>& buckets) {
  out += '[';
  for (size_t bucket = 0; bucket < buckets.size(); bucket++) {
    if (buckets[bucket] == 0) continue;
    if (out.back() != '[') out += ',';
    const analysis::BucketBounds bounds = analysis::bucket_bounds(bucket);
    out += fmt::format(R"({{"low":{},"high":{},"count":{}}})", bounds.low, bounds.high, buckets[bucket]);
  }
  out += ']';
}

void append_totals(std::string& out, trace::AggregateKind kind, const analysis::Totals& totals) {
  if (kind == trace::AggregateKind::hist) return append_buckets(out, totals.buckets);
  if (!totals.value) {
    out += "null";
  } else if (const auto* integer = std::get_if<analysis::Int128>(&*totals.value)) {
    append_integer(out, *integer);
  } else {
    append_json_floating(out, std::get<double>(*totals.value));
  }
}

void append_site(std::string& out, const trace::Site& site) {
  out += fmt::format(R"({{"function":{},"address":"{:#x}","method":"{}","module":{})",
                     json_string(site.function), site.address.value, name_of(site.method),
                     json_string(site.module));
  if (!site.file.empty()) out += fmt::format(R"(,"file":{},"line":{})", json_string(site.file), site.line);
  if (site.inlined) out += R"(,"inlined":true)";
  if (site.doubt) out += ',' + exactness_keys(none_or_one(site.doubt));
  out += '}';
}

void append_skipped_site(std::string& out, const trace::SkippedSite& site) {
  out += fmt::format(R"({{"function":{},"address":"{:#x}","module":{},"reason":{},"message":{}}})",
                     json_string(site.function), site.address.value, json_string(site.module),
                     json_string(site.reason.name), json_string(message_of(site.reason)));
}

std::string_view type_of_line(trace::SchemaKind kind) {
  if (kind == trace::SchemaKind::mark) return R"({"type":"mark","time_ns":)";
  return kind == trace::SchemaKind::kernel_event ? R"({"type":"kernel","time_ns":)"
                                                 : R"({"type":"event","time_ns":)";
}

// What a mark, or a USDT site, has besides.
std::string keys_of_named(const trace::Schema& schema) {
  std::string keys = R"(,"name":)" + json_string(schema.name);
  if (!schema.file.empty())
    keys += fmt::format(R"(,"file":{},"line":{})", json_string(schema.file), schema.line);
  if (analysis::is_of_span(schema.kind))
    keys += schema.kind == trace::SchemaKind::span_begin ? R"(,"span":"begin")" : R"(,"span":"end")";
  return keys;
}

class JsonStyle final : public Style {
 public:
  EventLayout lay_out(const trace::Schema& schema, std::string_view location) override {
    EventLayout layout{
        .schema = schema,
        .heading = fmt::format(R"(,"probe":{},"function":{},"values":{{)", json_string(location),
                               schema.function.empty() ? "null" : json_string(schema.function))};
    const bool is_mark = schema.kind == trace::SchemaKind::mark;
    if (schema.kind == trace::SchemaKind::kernel_event || (is_mark && schema.probe == 0)) {
      layout.heading = fmt::format(R"(,"name":{},"values":{{)", json_string(schema.name));
    } else if (!schema.name.empty()) {
      layout.heading.insert(0, keys_of_named(schema));
    }
    if (schema.format) layout.format = trace::parse_message_format(*schema.format);
    for (const trace::Field& field : shown_fields(schema)) {
      layout.field_prefixes.push_back((layout.field_prefixes.empty() ? "" : ",") + json_string(field.name) +
                                      ":");
    }
    return layout;
  }

  void append_event(std::string& out, const EventLayout& layout, const analysis::Event& event,
                    CodeNames names) override {
    out += type_of_line(layout.schema.kind);
    append_integer(out, event.time_ns);
    out += R"(,"pid":)";
    append_integer(out, event.pid);
    out += R"(,"tid":)";
    append_integer(out, event.tid);
    out += layout.heading;
    missing_.clear();
    truncated_.clear();
    for (size_t index = 0; index < layout.field_prefixes.size(); index++) {
      out += layout.field_prefixes[index];
      append_field(out, analysis::FieldValue(layout.schema.fields[index], event.record), names);
    }
    out += '}';
    append_tracepoint_keys(out, layout, event);
    if (!missing_.empty()) out.append(R"(,"missing":{)").append(missing_) += '}';
    if (!truncated_.empty()) out.append(R"(,"truncated":[)").append(truncated_) += ']';
    out += "}\n";
  }

  [[nodiscard]] std::string key_cell(const analysis::FieldValue& value, CodeNames names) const override {
    std::string cell;
    append_json_value(cell, value, names);
    return cell;
  }

  void append_table(std::string& out, const analysis::Table& table, std::string_view location) override {
    const trace::Aggregation& aggregation = table.aggregation;
    out += fmt::format(R"({{"type":"aggregate","probe":{},"action":"{}","expression":{},"keys":)",
                       json_string(location), name_of(aggregation.kind),
                       aggregation.expression.empty() ? "null" : json_string(aggregation.expression));
    append_list(out, table.key_names, append_json_string);
    out += R"(,"rows":)";
    append_list(out, table.rows, [&](std::string& line, const analysis::Row& row) {
      line += fmt::format(R"({{"key":[{}],"value":)", fmt::join(row.key, ","));
      append_totals(line, aggregation.kind, row.totals);
      line += '}';
    });
    out += fmt::format(R"(,"dropped":{},"probe_id":{},"exact":{}}})", table.dropped, aggregation.probe,
                       table.is_exact);
    out += '\n';
  }

  void append_outcome(std::string& out, const ProbeOutcome& outcome) const override {
    const trace::ProbeTotals& totals = outcome.totals;
    out += fmt::format(R"({{"type":"probe","id":{},"probe":{},"events":{},)", totals.probe,
                       json_string(outcome.location), totals.events);
    if (outcome.has_summary) {
      out += fmt::format(R"("lost":{},"lost_ring_full":{},"lost_table_full":{},"faults":{},)", totals.lost(),
                         totals.lost_ring_full, totals.lost_table_full, totals.faults);
      if (totals.lost_in_kernel != 0) out += fmt::format(R"("lost_in_kernel":{},)", totals.lost_in_kernel);
      if (totals.lost_no_slot != 0) out += fmt::format(R"("lost_no_slot":{},)", totals.lost_no_slot);
      if (totals.suspended_loads != 0) out += fmt::format(R"("suspended_loads":{},)", totals.suspended_loads);
      if (totals.overwritten != 0) out += fmt::format(R"("overwritten":{},)", totals.overwritten);
      out +=
          fmt::format(R"("unwound":{},{},)", totals.unwound, exactness_keys(analysis::doubts_about(totals)));
    } else {
      out += R"("lost":null,"lost_ring_full":null,"lost_table_full":null,"faults":null,"incomplete":true,)"
             R"("unwound":null,"exact":false,)";
    }
    if (outcome.is_brief) {
      out.replace(out.size() - 1, 1, "}\n");
      return;
    }
    out += R"("sites":)";
    append_list(out, totals.sites, append_site);
    out += R"(,"skipped":)";
    append_list(out, totals.skipped, append_skipped_site);
    out += "}\n";
  }

  void append_kernel_outcome(std::string& out, const trace::KernelTotals& totals) const override {
    out +=
        fmt::format(R"({{"type":"category","name":{},"events":{},"lost":{},"lost_ring_full":{},)"
                    R"("lost_table_full":{},"skipped_nested":{},"order":"{}"}})",
                    json_string(totals.category), totals.events,
                    totals.lost_ring_full + totals.lost_table_full, totals.lost_ring_full,
                    totals.lost_table_full, totals.lost_nested, totals.is_ordered_by_time ? "time" : "exact");
    out += '\n';
  }

 private:
  void append_tracepoint_keys(std::string& out, const EventLayout& layout, const analysis::Event& event) {
    const analysis::SpanTracker::Place place = spans_.follow(layout.schema, event);
    if (place.depth != 0 || analysis::is_of_span(layout.schema.kind))
      out += fmt::format(R"(,"depth":{})", place.depth);
    if (layout.schema.kind == trace::SchemaKind::span_end)
      out += R"(,"duration_ns":)" + (place.duration_ns ? std::to_string(*place.duration_ns) : "null");
    if (layout.schema.format)
      out +=
          R"(,"message":)" + json_string(format_message(layout.format, layout.schema.fields, event.record));
  }

  void append_field(std::string& out, const analysis::FieldValue& value, CodeNames names) {
    const bool is_cut = append_json_value(out, value, names);
    if (!is_cut && !value.slot().is_missing()) return;
    std::string& list = is_cut ? truncated_ : missing_;
    if (!list.empty()) list += ',';
    append_json_string(list, value.field().name);
    if (is_cut) return;
    list += ':';
    append_json_string(list, name_of(value.slot().status));
  }

  analysis::SpanTracker spans_;
  // Of the event at hand; members so that their memory is used again.
  std::string missing_;
  std::string truncated_;
};

}  // namespace

std::unique_ptr<Style> make_json_style() { return std::make_unique<JsonStyle>(); }

}  // namespace weft::outputs
