#include "analysis/syscall_totals.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>

namespace weft::analysis {
namespace {

using syscalls::Call;
using syscalls::Effect;
using syscalls::Form;

template <typename Totals>
std::vector<Totals> by_time(const auto& table) {
  std::vector<Totals> rows;
  rows.reserve(table.size());
  for (const auto& [key, row] : table) rows.push_back(row);
  std::ranges::sort(rows, [](const Totals& left, const Totals& right) {
    return left.total_ns != right.total_ns ? left.total_ns > right.total_ns : left.name < right.name;
  });
  return rows;
}

uint64_t bytes_moved(const Call& call) {
  if (!call.succeeded()) return 0;
  if (call.number == SYS_sendmmsg || call.number == SYS_recvmmsg)
    return call.contents[1].as<uint64_t>().value_or(0);
  return call.number == SYS_mq_timedsend ? call.arguments[2] : static_cast<uint64_t>(call.result);
}

// What it gives is still to be read, or is the socket's own output come back with an error.
bool leaves_input(const Call& call, const syscalls::Signature& signature) {
  if ((signature.classes & syscalls::kNetwork) == 0) return call.number == SYS_tee;
  return (call.int_argument(call.number == SYS_recvmsg ? 2 : 3) & (MSG_PEEK | MSG_ERRQUEUE)) != 0;
}

}  // namespace

void SyscallTotals::add(const Call& call) {
  if (call.progress == syscalls::Progress::waiting) return;
  CallTotals& totals = calls_[uint64_t{call.is_32_bit} << 32 | call.number];
  if (totals.calls++ == 0) totals.name = call.name();
  if (call.error_number() != 0) totals.errors++;
  if (call.duration_ns) {
    totals.timed_calls++;
    totals.total_ns += *call.duration_ns;
    totals.max_ns = std::max(totals.max_ns, *call.duration_ns);
  }
  if (const syscalls::Signature* signature = call.signature()) add_to_files(call, *signature);
}

// A call counts for the file that it opens, or else for that of its first descriptor; a transfer, for both.
void SyscallTotals::add_to_files(const Call& call, const syscalls::Signature& signature) {
  const auto& parameters = signature.parameters;
  const bool duplicates = signature.name.starts_with("dup");
  if (signature.returns == syscalls::Returns::descriptor && call.succeeded() && !duplicates) {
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
    FileTotals& file = charge_file(call, index);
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

FileTotals& SyscallTotals::charge_file(const Call& call, size_t content) {
  std::string_view name = call.contents[content].is_present() ? call.contents[content].bytes : kUnknownFiles;
  auto found = files_.find(name);
  if (found == files_.end()) {
    if (files_.size() >= kMaxFiles) name = kOtherFiles;
    found = files_.emplace(name, FileTotals{std::string(name)}).first;
  }
  FileTotals& file = found->second;
  file.calls++;
  if (call.error_number() != 0) file.errors++;
  file.total_ns += call.duration_ns.value_or(0);
  return file;
}

std::vector<CallTotals> SyscallTotals::by_call() const { return by_time<CallTotals>(calls_); }
std::vector<FileTotals> SyscallTotals::by_file() const { return by_time<FileTotals>(files_); }

}  // namespace weft::analysis
