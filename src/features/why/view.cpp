#include "features/why/view.h"

#include <fmt/format.h>

#include "error/catalogue.h"
#include "features/why/repeats.h"
#include "outputs/syscall_arguments.h"
#include "outputs/table_text.h"
#include "syscalls/constants.h"
#include "syscalls/failure_record.h"

namespace weft::why {
namespace {

using outputs::escape_for_terminal;

constexpr size_t kDigitsOfTime = 6;
constexpr size_t kMostAlike = 3;
constexpr size_t kMostCausesOnPage = 10'000;

std::string_view text_field(const Error& cause, std::string_view name) {
  const auto* text = std::get_if<std::string>(cause.find(name));
  return text != nullptr ? *text : std::string_view();
}

std::string_view evidence_of(const Error& cause) {
  return cause.name == "why.unknown" ? "" : text_field(cause, "evidence");
}

void append_cause(std::string& out, const outputs::Palette& palette, const Error& cause, size_t margin) {
  out += palette.painted(palette.faint,
                         fmt::format("{:>{}}  ", escape_for_terminal(evidence_of(cause)), margin));
  out += escape_for_terminal(message_of(cause)) +
         palette.painted(palette.faint, " [" + escape_for_terminal(cause.name) + "]") + '\n';
  for (std::string_view log = text_field(cause, "log"); !log.empty();) {
    const std::string_view line = log.substr(0, log.find('\n'));
    log.remove_prefix(std::min(log.size(), line.size() + 1));
    out += fmt::format("{:{}}  | {}\n", "", margin, escape_for_terminal(line));
  }
}

class FailuresView final : public outputs::View {
 public:
  void note(const analysis::Occurrence& it, uint64_t elapsed_ns) override {
    const auto failed = it.schema.kind == trace::SchemaKind::failure
                            ? syscalls::read_failure_record(it.event.record)
                            : std::nullopt;
    if (!failed) return;
    failures_++;
    if (table_.rows.size() >= kMostCausesOnPage) {
      table_.warning = fmt::format("The table has only the first of the {} failures.", failures_);
      return;
    }
    for (const Error& cause : failed->causes) {
      table_.rows.push_back(
          {{failures_, elapsed_ns, it.event.tid, outputs::call_text(failed->call),
            outputs::failure_text(failed->error_number), message_of(cause), evidence_of(cause), cause.name}});
    }
  }

  void derive(trace::TableList& tables, outputs::Uses uses) override {
    if (uses.page) add_table(tables, table_);
  }

  bool append_event(const outputs::EventOutput& output, const analysis::Occurrence& it) override {
    if (it.schema.kind != trace::SchemaKind::failure) return false;
    if (const std::optional<syscalls::FailedCall> failed = syscalls::read_failure_record(it.event.record)) {
      failures_++;
      if (output.json != nullptr) {
        append_json(output, *failed, it.event);
      } else if (repeats_.is_news(*failed, most_rows(kMostAlike))) {
        append_text(output, *failed, it.event);
      }
    }
    return true;
  }

  void append_tables(std::string& out, const trace::TableList& /*tables*/) const override {
    View::append_tables(out, {std::make_shared<trace::Table>(repeats_.table())});
  }

 private:
  void append_json(const outputs::EventOutput& output, const syscalls::FailedCall& failed,
                   const analysis::Event& event) const {
    outputs::JsonWriter& json = *output.json;
    outputs::ValueWriter writer(json);
    for (const Error& cause : failed.causes) {
      open_error_line(json, cause);
      json.member("failure", failures_)
          .member("time_ns", event.time_ns)
          .member("pid", event.pid)
          .member("tid", event.tid);
      json.member("call", failed.call.name());
      write_arguments(writer.member("args"), failed.call);
      json.member("result", failed.call.result)
          .member("errno", syscalls::errno_name(failed.error_number))
          .close_line(output.out);
    }
  }

  void append_text(const outputs::EventOutput& output, const syscalls::FailedCall& failed,
                   const analysis::Event& event) const {
    std::string& out = output.out;
    const outputs::Palette& palette = output.palette;
    if (failures_ == 1)
      out += palette.painted(palette.faint, fmt::format("{} {:>8}  CALL AND CAUSE",
                                                        output.time.title(kDigitsOfTime), "TID")) +
             '\n';
    std::string heading;
    output.time.append(heading, event.time_ns, kDigitsOfTime);
    heading += fmt::format(" {:8}", event.tid);
    out += palette.painted(palette.faint, heading + "  ");
    out += palette.painted(palette.strong, failed.call.name());
    outputs::ValueWriter writer(out);
    write_arguments(writer, failed.call);
    out += failed.call.succeeded() ? fmt::format(" = {}, bringing ", failed.call.result) : " = ";
    out += palette.painted(palette.failure, outputs::failure_text(failed.error_number)) + '\n';
    for (const Error& cause : failed.causes) append_cause(out, palette, cause, heading.size());
  }

  uint64_t failures_ = 0;
  Repeats repeats_;
  trace::Table table_{"failure",
                      "Failures",
                      {{"failure"},
                       {"after", trace::ColumnType::duration},
                       {"thread", trace::ColumnType::thread},
                       {"call"},
                       {"error"},
                       {"cause"},
                       {"evidence"},
                       {"name"}}};
};

}  // namespace

std::unique_ptr<outputs::View> make_view() { return std::make_unique<FailuresView>(); }

}  // namespace weft::why
