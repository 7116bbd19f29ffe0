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
  std::string arguments = call.name();
  ValueWriter writer(arguments, Format::text);
  write_arguments(writer, call);
  visitor.text("call", arguments);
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
    visitor.text("message", escape_for_terminal(format_message(trace::parse_message_format(*schema.format),
                                                               schema.fields, record)));
  } else if (schema.kind != trace::SchemaKind::call) {
    for (const trace::Field& field : schema.fields) {
      if (field.name != trace::kSpanField) visitor.field({field, record});
    }
  }
}

std::string values_of(const analysis::Occurrence& occurrence, Format format) {
  const bool is_json = format == Format::json;
  const CodeNames names{occurrence.symbols, occurrence.event.space};
  std::string out;
  const auto begin_value = [&](std::string_view name) {
    if (!out.empty()) out += is_json ? "," : ", ";
    out += is_json ? json_string(name) + ":" : escape_for_terminal(name) + " = ";
  };
  const auto add_field = [&](const analysis::FieldValue& value) {
    if (!is_json && value.field().name == "$duration") return;
    begin_value(value.field().name);
    if (is_json) append_json_value(out, value, names);
    if (!is_json) append_text_value(out, value, names);
  };
  const auto add_text = [&](std::string_view name, std::string_view text) {
    begin_value(name);
    out += is_json ? json_string(text) : std::string(text);
  };
  visit_values(occurrence, {add_field, add_text});
  return is_json ? "{" + out + "}" : out;
}

}  // namespace weft::outputs
