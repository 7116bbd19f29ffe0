#include "outputs/syscall_tables.h"

#include <fmt/format.h>

#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

using analysis::CallTotals;
using analysis::FileTotals;
using Cells = std::vector<std::string>;

constexpr size_t kFilesInBrief = 20;

std::string amount(uint64_t count) { return count == 0 ? "-" : std::to_string(count); }

std::string duration(uint64_t nanoseconds) {
  std::string text;
  append_duration(text, nanoseconds);
  return nanoseconds == 0 ? "-" : text;
}

// Numbers aligned to the right, and then a name.
void append_table(std::string& out, const std::vector<Cells>& lines) {
  std::vector<size_t> widths(lines.front().size() - 1);
  for (const Cells& cells : lines) {
    for (size_t column = 0; column < widths.size(); column++) {
      widths[column] = std::max(widths[column], cells[column].size());
    }
  }
  for (const Cells& cells : lines) {
    for (size_t column = 0; column < widths.size(); column++) {
      out.append(widths[column] + 2 - cells[column].size(), ' ') += cells[column];
    }
    out += "  " + escape_for_terminal(cells.back()) + '\n';
  }
}

void append_calls(std::string& out, const std::vector<CallTotals>& calls) {
  std::vector<Cells> lines = {{"TIME", "CALLS", "ERRORS", "MEAN", "LONGEST", "CALL"}};
  for (const CallTotals& call : calls) {
    lines.push_back({duration(call.total_ns), amount(call.calls), amount(call.errors),
                     duration(call.total_ns / std::max<uint64_t>(call.timed_calls, 1)), duration(call.max_ns),
                     call.name});
  }
  append_table(out, lines);
}

void append_files(std::string& out, std::span<const FileTotals> files) {
  std::vector<Cells> lines = {
      {"TIME", "CALLS", "ERRORS", "OPENS", "READS", "BYTES IN", "WRITES", "BYTES OUT", "SYNCS", "FILE"}};
  for (const FileTotals& file : files) {
    lines.push_back({duration(file.total_ns), amount(file.calls), amount(file.errors), amount(file.opens),
                     amount(file.reads), amount(file.bytes_read), amount(file.writes),
                     amount(file.bytes_written), amount(file.syncs), file.name});
  }
  append_table(out, lines);
}

}  // namespace

void append_text_totals(std::string& out, const analysis::SyscallTotals& totals, bool in_full) {
  const std::vector<CallTotals> calls = totals.by_call();
  if (!calls.empty()) append_calls(out, calls);
  const std::vector<FileTotals> files = totals.by_file();
  if (files.empty()) return;
  const size_t shown = in_full ? files.size() : std::min(files.size(), kFilesInBrief);
  append_files(out += '\n', std::span(files).first(shown));
  if (shown == files.size()) return;
  out += fmt::format("  and {}: --totals and --json show all\n", counted(files.size() - shown, "more file"));
}

void append_json_totals(std::string& out, const analysis::SyscallTotals& totals) {
  for (const CallTotals& call : totals.by_call()) {
    out += fmt::format(
        R"({{"type":"syscall_total","name":"{}","calls":{},"errors":{},"total_ns":{},"max_ns":{}}})",
        call.name, call.calls, call.errors, call.total_ns, call.max_ns);
    out += '\n';
  }
  for (const FileTotals& file : totals.by_file()) {
    out += fmt::format(R"({{"type":"file_total","path":{},"calls":{},"errors":{},"opens":{},"reads":{},)"
                       R"("bytes_read":{},"writes":{},"bytes_written":{},"syncs":{},"total_ns":{}}})",
                       json_string(file.name), file.calls, file.errors, file.opens, file.reads,
                       file.bytes_read, file.writes, file.bytes_written, file.syncs, file.total_ns);
    out += '\n';
  }
}

}  // namespace weft::outputs
