#include "outputs/syscall_lines.h"

#include <fmt/format.h>

#include <cstring>
#include <iterator>

#include "outputs/spelling.h"
#include "outputs/syscall_arguments.h"
#include "outputs/syscall_tables.h"

namespace weft::outputs {
namespace {

using syscalls::Call;
using syscalls::Progress;
using syscalls::Returns;

constexpr std::string_view kFaint = "\033[2m";
constexpr std::string_view kStrong = "\033[1m";
constexpr std::string_view kRed = "\033[31m";

Returns returns_of(const Call& call) {
  return call.signature() != nullptr ? call.signature()->returns : Returns::number;
}

void write_text_result(ValueWriter& writer, const Call& call) {
  const Returns returns = returns_of(call);
  if (call.progress == Progress::waiting) return writer.word(" ... waiting");
  if (call.progress == Progress::unfinished)
    return writer.word(returns == Returns::never ? "" : " ... unfinished");
  writer.word(" = ");
  if (returns == Returns::address) return writer.hex(static_cast<uint64_t>(call.result));
  if (returns == Returns::mode) return write_mode(writer, static_cast<uint64_t>(call.result));
  write_descriptor(writer, call.result, call.contents[Call::kResult]);
}

// Writes the member `name` only if `wanted` holds for some content of the call.
void write_section(ValueWriter& writer, const Call& call, std::string_view name, std::string_view brackets,
                   auto wanted, auto write) {
  static constexpr syscalls::Parameter kResult{"result", syscalls::Form::descriptor};
  const std::span<const syscalls::Parameter> parameters = parameters_of(call);
  bool is_open = false;
  const auto visit = [&](const syscalls::Parameter& parameter, const syscalls::Content& content) {
    if (!wanted(parameter, content)) return;
    if (!std::exchange(is_open, true)) writer.member(name).open(brackets[0]);
    write(parameter.name, content);
  };
  for (size_t index = 0; index < parameters.size(); index++) visit(parameters[index], call.contents[index]);
  visit(kResult, call.contents[Call::kResult]);
  if (is_open) writer.close(brackets[1]);
}

void write_json_sections(ValueWriter& writer, const Call& call) {
  using syscalls::Content;
  using syscalls::Parameter;
  write_section(
      writer, call, "files", "{}",
      [](const Parameter& parameter, const Content& it) {
        return parameter.is_descriptor() && it.is_present();
      },
      [&](std::string_view name, const Content& it) { writer.member(name).string(it.bytes); });
  write_section(
      writer, call, "missing", "{}",
      [](const Parameter&, const Content& it) { return it.status == trace::ValueStatus::unreadable; },
      [&](std::string_view name, const Content& it) { writer.member(name).word(name_of(it.status)); });
  write_section(
      writer, call, "truncated", "[]", [](const Parameter&, const Content& it) { return it.is_truncated(); },
      [&](std::string_view name, const Content&) { writer.element().word(name); });
}

void append_json(std::string& out, const Call& call, const analysis::Event& event) {
  ValueWriter writer(out, Format::json);
  const auto write_null = [&] { out += "null"; };
  writer.open('{');
  writer.member("type").word(call.progress == Progress::waiting ? "waiting" : "syscall");
  writer.member("time_ns").number(event.time_ns);
  writer.member("pid").number(event.pid);
  writer.member("tid").number(event.tid);
  writer.member("name").word(call.name());
  write_arguments(writer.member("args"), call);
  writer.member("result");
  call.progress == Progress::returned ? writer.number(call.result) : write_null();
  writer.member("errno");
  call.error_number() != 0 ? writer.word(syscalls::errno_name(call.error_number())) : write_null();
  writer.member("duration_ns");
  call.duration_ns ? writer.number(*call.duration_ns) : write_null();
  write_json_sections(writer, call);
  out += "}\n";
}

}  // namespace

std::string failure_text(int number) {
  const char* words = syscalls::is_restart_code(number) ? "Interrupted by a signal" : strerrordesc_np(number);
  return syscalls::errno_name(number) + (words != nullptr ? fmt::format(" ({})", words) : "");
}

void SyscallLines::append_call(std::string& out, const trace::Schema& schema, const analysis::Event& event) {
  const std::optional<Call> call = syscalls::read_record(event.record);
  if (!call) return;
  totals_.add(*call);
  if (schema.name == syscalls::kTotalledSchema) return;
  format_ == Format::json ? append_json(out, *call, event) : append_text(out, *call, event);
}

void SyscallLines::append_painted(std::string& out, std::string_view colour, std::string_view text) const {
  if (colour_) out += colour;
  out += text;
  if (colour_) out += "\033[0m";
}

void SyscallLines::append_text(std::string& out, const Call& call, const analysis::Event& event) {
  if (!std::exchange(has_listed_, true)) {
    append_painted(out, kFaint, fmt::format("{:>11} {:>8} {:>8}  CALL", "SECONDS", "TID", "TOOK"));
    out += '\n';
  }
  const uint64_t elapsed = event.time_ns - std::min(event.time_ns, start_ns_);
  std::string took;
  if (call.duration_ns) append_duration(took, *call.duration_ns);
  append_painted(out, kFaint,
                 fmt::format("{:4}.{:06} {:8} {:>8}  ", elapsed / kNsPerSecond, elapsed % kNsPerSecond / 1000,
                             event.tid, took));
  append_painted(out, kStrong, call.name());
  ValueWriter writer(out, Format::text);
  write_arguments(writer, call);
  if (const int number = call.error_number(); number != 0) {
    append_painted(out += " = ", kRed, failure_text(number));
  } else {
    write_text_result(writer, call);
  }
  out += '\n';
}

void SyscallLines::append_totals(std::string& out) const {
  if (format_ == Format::json) return append_json_totals(out, totals_);
  if (has_listed_) out += '\n';
  append_text_totals(out, totals_, !has_listed_);
}

}  // namespace weft::outputs
