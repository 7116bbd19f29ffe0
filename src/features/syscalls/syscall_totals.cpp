#include "features/syscalls/syscall_totals.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>

namespace weft::syscalls {
namespace {

using enum trace::ColumnType;
using trace::Role;

// Files beyond these share the row kOtherFiles.
constexpr size_t kMaxFiles = 200'000;
constexpr std::string_view kOtherFiles = "(other files)";
constexpr std::string_view kUnknownFiles = "(unknown files)";

// Both tables begin with a name and a time.
trace::Table by_time(trace::Table table) {
  std::ranges::sort(table.rows, {}, [](const trace::Row& row) {
    return std::pair(~row[1].count(), std::string_view(row[0].text()));
  });
  return table;
}

uint64_t bytes_moved(const Call& call) {
  if (!call.succeeded()) return 0;
  if (call.number == SYS_sendmmsg || call.number == SYS_recvmmsg)
    return call.contents[1].as<uint64_t>().value_or(0);
  return call.number == SYS_mq_timedsend ? call.arguments[2] : static_cast<uint64_t>(call.result);
}

// What it gives is still to be read, or is the socket's own output come back with an error.
bool leaves_input(const Call& call, const Signature& signature) {
  if ((signature.classes & kNetwork) == 0) return call.number == SYS_tee;
  return (call.int_argument(call.number == SYS_recvmsg ? 2 : 3) & (MSG_PEEK | MSG_ERRQUEUE)) != 0;
}

}  // namespace

void SyscallTotals::add(const Call& call) {
  if (call.progress == Progress::waiting) return;
  OfCall& totals = calls_[uint64_t{call.is_32_bit} << 32 | call.number];
  if (totals.calls++ == 0) totals.name = call.name();
  if (call.error_number() != 0) totals.errors++;
  if (call.duration_ns) {
    totals.timed_calls++;
    totals.total_ns += *call.duration_ns;
    totals.max_ns = std::max(totals.max_ns, *call.duration_ns);
  }
  if (const Signature* signature = call.signature()) add_to_files(call, *signature);
}

// A call counts for the file that it opens, or else for that of its first descriptor; a transfer, for both.
void SyscallTotals::add_to_files(const Call& call, const Signature& signature) {
  const auto& parameters = signature.parameters;
  const bool duplicates = signature.name.starts_with("dup");
  if (signature.returns == Returns::descriptor && call.succeeded() && !duplicates) {
    charge_file(call, Call::kResult).opens++;
    return;
  }
  // The kernel ignores its descriptor.
  if (call.number == SYS_mmap && (call.int_argument(3) & MAP_ANONYMOUS) != 0) return;
  const uint64_t bytes = bytes_moved(call);
  const bool transfers = signature.effect == Effect::transfers;
  for (size_t index = 0; index < parameters.size(); index++) {
    // As in the C library's fstat.
    const bool stands_for_file =
        parameters[index].form == Form::directory && call.contents[index + 1].bytes.empty();
    if (parameters[index].form != Form::descriptor && !stands_for_file) continue;
    if (signature.effect == Effect::none && !call.contents[index].is_present()) return;
    OfFile& file = charge_file(call, index);
    if (signature.effect == Effect::reads || (transfers && parameters[index].name == "in_fd")) {
      file.reads++;
      file.bytes_read += leaves_input(call, signature) ? 0 : bytes;
    } else if (signature.effect == Effect::writes || transfers) {
      file.writes++;
      file.bytes_written += bytes;
    } else if (signature.effect == Effect::syncs) {
      file.syncs++;
    }
    if (!transfers) return;
  }
}

SyscallTotals::OfFile& SyscallTotals::charge_file(const Call& call, size_t content) {
  std::string_view name = call.contents[content].is_present() ? call.contents[content].bytes : kUnknownFiles;
  auto found = files_.find(name);
  if (found == files_.end()) {
    if (files_.size() >= kMaxFiles) name = kOtherFiles;
    found = files_.emplace(name, OfFile{}).first;
  }
  OfFile& file = found->second;
  file.calls++;
  if (call.error_number() != 0) file.errors++;
  file.total_ns += call.duration_ns.value_or(0);
  return file;
}

trace::Table SyscallTotals::by_call() const {
  trace::Table table{
      "syscall_total",
      "System calls",
      {{"name", plain, Role::key, "CALL", "syscall"},
       {"total_ns", duration, Role::sum, "TIME", "weft_syscall_seconds_total", "Time spent in system calls."},
       {"calls", count, Role::sum, "CALLS", "weft_syscalls_total", "System calls."},
       {"errors", count, Role::sum, "ERRORS", "weft_syscall_errors_total", "System calls that failed."},
       {.name = "mean_ns", .type = duration, .title = "MEAN", .in_json = trace::InJson::never},
       {"max_ns", duration, Role::max, "LONGEST"}}};
  for (const auto& [number, it] : calls_)
    table.rows.push_back({{it.name, it.total_ns, it.calls, it.errors,
                           it.total_ns / std::max<uint64_t>(it.timed_calls, 1), it.max_ns}});
  return by_time(std::move(table));
}

trace::Table SyscallTotals::by_file() const {
  trace::Table table{"file_total",
                     "Files",
                     {{"path", plain, Role::key, "FILE"},
                      {"total_ns", duration, Role::sum, "TIME"},
                      {"calls", count, Role::sum, "CALLS"},
                      {"errors", count, Role::sum, "ERRORS"},
                      {"opens", count, Role::sum, "OPENS"},
                      {"reads", count, Role::sum, "READS"},
                      {"bytes_read", count, Role::sum, "BYTES IN"},
                      {"writes", count, Role::sum, "WRITES"},
                      {"bytes_written", count, Role::sum, "BYTES OUT"},
                      {"syncs", count, Role::sum, "SYNCS"}}};
  for (const auto& [name, it] : files_)
    table.rows.push_back({{name, it.total_ns, it.calls, it.errors, it.opens, it.reads, it.bytes_read,
                           it.writes, it.bytes_written, it.syncs}});
  return by_time(std::move(table));
}

}  // namespace weft::syscalls
