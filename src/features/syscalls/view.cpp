#include <fmt/format.h>

#include <set>

#include "features/syscalls/syscall_totals.h"
#include "outputs/syscall_arguments.h"
#include "outputs/table_text.h"
#include "syscalls/constants.h"
#include "trace/records.h"

namespace weft::syscalls {
namespace {

using outputs::ValueWriter;

constexpr size_t kDigitsOfTime = 6;
constexpr size_t kFilesInBrief = 20;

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
  if (returns == Returns::mode) return outputs::write_mode(writer, static_cast<uint64_t>(call.result));
  write_descriptor(writer, call.result, call.contents[Call::kResult]);
}

// Writes the member `name` only if `wanted` holds for some content of the call.
void write_section(ValueWriter& writer, const Call& call, std::string_view name, std::string_view brackets,
                   auto wanted, auto write) {
  static constexpr Parameter kResult{"result", Form::descriptor};
  const std::span<const Parameter> parameters = outputs::parameters_of(call);
  bool is_open = false;
  const auto visit = [&](const Parameter& parameter, const Content& content) {
    if (!wanted(parameter, content)) return;
    if (!std::exchange(is_open, true)) writer.member(name).open(brackets[0]);
    write(parameter.name, content);
  };
  for (size_t index = 0; index < parameters.size(); index++) visit(parameters[index], call.contents[index]);
  visit(kResult, call.contents[Call::kResult]);
  if (is_open) writer.close(brackets[1]);
}

void write_json_sections(ValueWriter& writer, const Call& call) {
  write_section(
      writer, call, "files", "{}",
      [](const Parameter& parameter, const Content& it) {
        return parameter.is_descriptor() && it.is_present();
      },
      [&](std::string_view name, const Content& it) { writer.member(name).string(it.bytes); });
  write_section(
      writer, call, "missing", "{}",
      [](const Parameter&, const Content& it) { return it.status == trace::ValueStatus::unreadable; },
      [&](std::string_view name, const Content& it) {
        writer.member(name).word(outputs::name_of(it.status));
      });
  write_section(
      writer, call, "truncated", "[]", [](const Parameter&, const Content& it) { return it.is_truncated(); },
      [&](std::string_view name, const Content&) { writer.element().word(name); });
}

void write_json_call(outputs::JsonWriter& json, const Call& call, const analysis::Event& event) {
  ValueWriter writer(json);
  json.open_line(call.progress == Progress::waiting ? "waiting" : "syscall");
  json.member("time_ns", event.time_ns)
      .member("pid", event.pid)
      .member("tid", event.tid)
      .member("name", call.name());
  write_arguments(writer.member("args"), call);
  json.member("result", call.progress == Progress::returned ? std::optional(call.result) : std::nullopt);
  json.key("errno").text_or_null(call.error_number() != 0 ? errno_name(call.error_number()) : "");
  json.member("duration_ns", call.duration_ns);
  write_json_sections(writer, call);
}

void append_text_call(const outputs::EventOutput& output, const Call& call, const analysis::Event& event) {
  const outputs::Palette& palette = output.palette;
  output.time.append(output.out += palette.faint, event.time_ns, kDigitsOfTime);
  fmt::format_to(std::back_inserter(output.out), " {:8} {:>8}  {}{}{}{}", event.tid,
                 call.duration_ns ? outputs::duration_text(*call.duration_ns) : "", palette.reset,
                 palette.strong, call.name(), palette.reset);
  ValueWriter writer(output.out);
  write_arguments(writer, call);
  if (const int number = call.error_number(); number != 0) {
    output.out += " = " + palette.painted(palette.failure, outputs::failure_text(number));
  } else {
    write_text_result(writer, call);
  }
  output.out += '\n';
}

class SyscallsView final : public outputs::View {
 public:
  bool take(const trace::Item& item, analysis::SymbolNames& /*symbols*/, outputs::Uses uses) override {
    const auto* schema = std::get_if<trace::Schema>(&item);
    if (schema != nullptr && schema->kind == trace::SchemaKind::system_call) schemas_.insert(schema->id);
    if (std::holds_alternative<trace::Reset>(item)) totals_ = {};
    const auto* events = std::get_if<trace::Events>(&item);
    if (events == nullptr) return false;
    trace::for_each_record(events->records, [&](const trace::RecordFrame& frame, ByteView record) {
      const std::optional<Call> call = schemas_.contains(frame.schema) ? read_record(record) : std::nullopt;
      if (!call) return;
      totals_.add(*call);
      if (!uses.page) return;
      const bool has_ended = call->progress == Progress::returned || returns_of(*call) == Returns::never;
      has_ended ? void(waiting_.erase(events->tid)) : void(waiting_[events->tid] = outputs::call_text(*call));
    });
    return false;
  }

  void derive(trace::TableList& tables, outputs::Uses uses) override {
    trace::Table waiting{
        "waiting", "Calls that were still waiting", {{"thread", trace::ColumnType::thread}, {"call"}}};
    for (const auto& [tid, call] : waiting_) waiting.rows.push_back({{tid, call}});
    if (uses.page) add_table(tables, std::move(waiting));
    add_table(tables, totals_.by_call());
    if (uses.lines) add_table(tables, totals_.by_file());
  }

  bool append_event(const outputs::EventOutput& output, const analysis::Occurrence& it) override {
    if (it.schema.kind != trace::SchemaKind::system_call) return false;
    const std::optional<Call> call =
        it.schema.name != kTotalledSchema ? read_record(it.event.record) : std::nullopt;
    if (!call) return true;
    if (output.json != nullptr) {
      write_json_call(*output.json, *call, it.event);
      output.json->close_line(output.out);
      return true;
    }
    if (!std::exchange(has_listed_, true))
      output.out += output.palette.painted(output.palette.faint,
                                           fmt::format("{} {:>8} {:>8}  CALL",
                                                       output.time.title(kDigitsOfTime), "TID", "TOOK")) +
                    '\n';
    append_text_call(output, *call, it.event);
    return true;
  }

  // After a list of the calls, the table of files has only its first rows.
  void append_tables(std::string& out, const trace::TableList& tables) const override {
    for (const trace::Table* calls : tables_named(tables, "syscall_total")) {
      outputs::append_table_rows(out, *calls, most_rows(SIZE_MAX));
      outputs::append_table_end(out, *calls,
                                calls->rows.size() - std::min(calls->rows.size(), most_rows(SIZE_MAX)));
    }
    for (const trace::Table* files : tables_named(tables, "file_total")) {
      const size_t shown = std::min(files->rows.size(), most_rows(has_listed_ ? kFilesInBrief : SIZE_MAX));
      if (shown != 0) outputs::append_table_rows(out += '\n', *files, shown);
      if (shown != files->rows.size())
        out += fmt::format("  and {}: --totals and --json show all\n",
                           outputs::counted(files->rows.size() - shown, "more file"));
    }
  }

 private:
  std::set<uint32_t> schemas_;
  SyscallTotals totals_;
  std::map<int32_t, std::string> waiting_;  // by thread
  bool has_listed_ = false;
};

}  // namespace

std::unique_ptr<outputs::View> make_view() { return std::make_unique<SyscallsView>(); }

}  // namespace weft::syscalls
