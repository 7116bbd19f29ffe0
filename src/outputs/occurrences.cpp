#include "outputs/occurrences.h"

#include "error/catalogue.h"
#include "outputs/escape.h"
#include "outputs/message.h"
#include "outputs/syscall_arguments.h"
#include "syscalls/constants.h"
#include "syscalls/failure_record.h"

namespace weft::outputs {
namespace {

void visit_system_call(const syscalls::Call& call, const ValueVisitor& visitor) {
  visitor.text("call",
               call_text(call) + (call.progress == syscalls::Progress::waiting ? " ... waiting" : ""));
  if (call.progress != syscalls::Progress::returned) return;
  visitor.text("result", call.error_number() != 0 ? syscalls::errno_name(call.error_number())
                                                  : std::to_string(call.result));
}

}  // namespace

void visit_values(const analysis::Occurrence& occurrence, const ValueVisitor& visitor) {
  const trace::Schema& schema = occurrence.schema;
  const ByteView record = occurrence.event.record;
  if (schema.kind == trace::SchemaKind::system_call) {
    if (const std::optional<syscalls::Call> call = syscalls::read_record(record))
      visit_system_call(*call, visitor);
  } else if (schema.kind == trace::SchemaKind::failure) {
    const std::optional<syscalls::FailedCall> failed = syscalls::read_failure_record(record);
    if (!failed) return;
    visit_system_call(failed->call, visitor);
    for (const Error& cause : failed->causes)
      visitor.text(cause.name, escape_for_terminal(message_of(cause)));
  } else if (schema.format) {
    visitor.text("message", escape_for_terminal(
                                format_message(trace::parse_message_format(*schema.format), schema.fields,
                                               record, {occurrence.symbols, occurrence.event.space})));
  } else if (schema.kind != trace::SchemaKind::call) {
    for (const trace::Field& field : schema.fields) {
      if (field.name != trace::kSpanField) visitor.field({field, record});
    }
  }
}

std::string values_of(const analysis::Occurrence& occurrence, Format format) {
  const CodeNames names{occurrence.symbols, occurrence.event.space};
  if (format == Format::json) {
    JsonWriter json;
    json.open_object();
    visit_values(
        occurrence,
        {[&](const analysis::FieldValue& it) { write_json_value(json.key(it.field().name), it, names); },
         [&](std::string_view name, std::string_view text) { json.member(name, text); }});
    json.close_object();
    return json.take();
  }
  std::string out;
  const auto add_text = [&](std::string_view name, std::string_view text) {
    out.append(out.empty() ? "" : ", ").append(escape_for_terminal(name)).append(" = ").append(text);
  };
  const auto add_field = [&](const analysis::FieldValue& value) {
    if (value.field().name == "$duration") return;
    add_text(value.field().name, "");
    append_text_value(out, value, names);
  };
  visit_values(occurrence, {add_field, add_text});
  return out;
}

}  // namespace weft::outputs
