#include "outputs/failure_lines.h"

#include <fmt/format.h>

#include "error/catalogue.h"
#include "outputs/syscall_arguments.h"
#include "outputs/syscall_lines.h"

namespace weft::outputs {
namespace {

constexpr std::string_view kDimmed = "\033[2m";
constexpr std::string_view kCallColour = "\033[1m";
constexpr std::string_view kErrnoColour = "\033[31m";
// As wide as the time and the thread before a call.
constexpr size_t kCauseMargin = 20;

std::string_view text_field(const Error& cause, std::string_view name) {
  const auto* text = std::get_if<std::string>(cause.find(name));
  return text != nullptr ? *text : std::string_view();
}

}  // namespace

void FailureLines::append_failure(std::string& out, const analysis::Event& event) {
  const std::optional<syscalls::FailedCall> failed = syscalls::read_failure_record(event.record);
  if (!failed) return;
  failures_++;
  format_ == Format::json ? append_json(out, *failed, event) : append_text(out, *failed, event);
}

void FailureLines::append_json(std::string& out, const syscalls::FailedCall& failed,
                               const analysis::Event& event) const {
  std::string members;
  ValueWriter writer(members, Format::json);
  writer.member("failure").number(failures_);
  writer.member("time_ns").number(event.time_ns);
  writer.member("pid").number(event.pid);
  writer.member("tid").number(event.tid);
  writer.member("call").word(failed.call.name());
  write_arguments(writer.member("args"), failed.call);
  writer.member("result").number(failed.call.result);
  writer.member("errno").word(syscalls::errno_name(failed.error_number));
  for (const Error& cause : failed.causes) {
    const std::string line = format_error(cause, Format::json);
    out.append(line, 0, line.rfind('}')).append(",").append(members).append("}\n");
  }
}

std::string FailureLines::painted(std::string_view colour, std::string_view text) const {
  return colour_ ? fmt::format("{}{}\033[0m", colour, text) : std::string(text);
}

void FailureLines::append_text(std::string& out, const syscalls::FailedCall& failed,
                               const analysis::Event& event) const {
  if (failures_ == 1)
    out += painted(kDimmed, fmt::format("{:>11} {:>8}  CALL AND CAUSE", "SECONDS", "TID")) + '\n';
  const uint64_t microseconds = (event.time_ns - std::min(event.time_ns, start_ns_)) / 1000;
  out += painted(kDimmed, fmt::format("{:4}.{:06} {:8}  ", microseconds / 1'000'000, microseconds % 1'000'000,
                                      event.tid));
  out += painted(kCallColour, failed.call.name());
  ValueWriter writer(out, Format::text);
  write_arguments(writer, failed.call);
  out += failed.call.succeeded() ? fmt::format(" = {}, bringing ", failed.call.result) : " = ";
  out += painted(kErrnoColour, failure_text(failed.error_number)) + '\n';
  for (const Error& cause : failed.causes) append_cause(out, cause);
}

void FailureLines::append_cause(std::string& out, const Error& cause) const {
  const std::string_view evidence = cause.name == "why.unknown" ? "" : text_field(cause, "evidence");
  out += painted(kDimmed, fmt::format("{:>{}}  ", escape_for_terminal(evidence), kCauseMargin));
  out += escape_for_terminal(message_of(cause)) +
         painted(kDimmed, " [" + escape_for_terminal(cause.name) + "]") + '\n';
  for (std::string_view log = text_field(cause, "log"); !log.empty();) {
    const std::string_view line = log.substr(0, log.find('\n'));
    log.remove_prefix(std::min(log.size(), line.size() + 1));
    out += fmt::format("{:{}}  | {}\n", "", kCauseMargin, escape_for_terminal(line));
  }
}

}  // namespace weft::outputs
