#include "recording/watch/watchpoint.h"

#include <asm/perf_regs.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>

#include <algorithm>

#include "error/catalogue.h"
#include "kernel/perf/open.h"
#include "process/proc_files.h"

namespace weft::recording {
namespace {

constexpr uint32_t kWatchStackSize = 16 << 10;
constexpr size_t kSmallestWatchRing = 128 << 10;

perf_event_attr attributes_for(const Watchpoint::Request& request) {
  perf_event_attr event{.type = PERF_TYPE_BREAKPOINT, .size = sizeof event, .sample_period = 1};
  event.bp_type = HW_BREAKPOINT_W;
  event.bp_addr = request.address.value;
  event.bp_len = request.size;
  event.sample_type =
      PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user =
      1U << PERF_REG_X86_BX | 1U << PERF_REG_X86_BP | 1U << PERF_REG_X86_SP | 1U << PERF_REG_X86_IP;
  event.sample_stack_user = request.copies_stacks ? kWatchStackSize : 0;
  event.use_clockid = event.exclude_hv = 1;
  event.clockid = CLOCK_MONOTONIC;
  // Both came with Linux 5.13.
  event.remove_on_exec = kernel::can_leave_out_children();
  return event;
}

WatchHit hit_in(ByteView record) {
  ByteReader reader(record.subspan(sizeof(perf_event_header)));
  WatchHit::Thread thread{reader.read<int32_t>(), reader.read<int32_t>()};
  WatchHit hit{reader.read<uint64_t>(), static_cast<uint32_t>(reader.read<uint64_t>())};
  if (reader.read<uint64_t>() != PERF_SAMPLE_REGS_ABI_NONE)
    thread.registers = reader.read<stacks::Unwinder::Registers>();
  if (const ByteView room = reader.take(reader.read<uint64_t>()); !room.empty())
    append(thread.stack, room.first(std::min(reader.read<uint64_t>(), room.size())));
  hit.thread = std::move(thread);
  return hit;
}

// A reading and its sample are neighbours among those of their CPU.
void join_readings(std::vector<WatchHit>& hits, bool sample_comes_first) {
  std::map<uint32_t, WatchHit*> unpaired;
  for (WatchHit& hit : hits) {
    const bool is_first_half =
        hit.thread.has_value() != hit.has_reading && hit.has_reading != sample_comes_first;
    WatchHit* first = std::exchange(unpaired[hit.cpu], is_first_half ? &hit : nullptr);
    if (first == nullptr || is_first_half || (hit.thread && hit.has_reading)) continue;
    // The reading's time is what orders the values.
    WatchHit& sample = sample_comes_first ? *first : hit;
    (sample_comes_first ? hit : *first).thread = std::exchange(sample.thread, std::nullopt);
  }
  std::erase_if(hits, [](const WatchHit& hit) { return !hit.thread && !hit.has_reading; });
}

}  // namespace

Result<void> Watchpoint::open(const Request& request) {
  request_ = request;
  perf_event_attr event = attributes_for(request);
  const kernel::EventTargets targets{.pids = {request.pid}, .follow = request.follows};
  Result<void> opened = rings_.open(event, targets);
  // Only a privileged user may see what a system call writes.
  event.exclude_kernel = 1;
  if (!opened && kernel::errno_of(opened.error()) != ENOSPC) opened = rings_.open(event, targets);
  if (!opened && kernel::errno_of(opened.error()) == ENOSPC)
    return error("watch.too_many", {{"location", request.location}});
  if (!opened)
    return error("watch.refused", {{"location", request.location}, {"cause", message_of(opened.error())}});

  size_t size =
      (request.copies_stacks ? size_t{32} << 20 : size_t{2} << 20) / (request.is_one_of_many ? 16 : 1);
  for (opened = rings_.map(size); !opened && size > kSmallestWatchRing;) opened = rings_.map(size /= 2);
  WEFT_TRY(opened);
  if (Result<ValueReader> reader =
          ValueReader::attach(rings_.events().events(), request.address, request.size))
    reader_.emplace(std::move(*reader));
  return {};
}

void Watchpoint::start() {
  Process& process = processes_[request_.pid];
  sorted_until_ns_ = monotonic_ns();
  rings_.events().set_enabled(true);
  // A write from before the reading would be counted by now.
  const std::optional<uint64_t> value = read_value(request_.pid, process);
  if (rings_.read_counts().count == 0) process.history.start_with(value);
}

std::optional<uint64_t> Watchpoint::read_value(int32_t pid, Process& process) const {
  if (!process.memory) {
    Result<process::Memory> opened = process::Memory::open(process::live_thread_of(pid));
    process.memory = opened ? std::move(*opened) : process::Memory();
  }
  uint64_t value = 0;
  const size_t size =
      process.memory->read_some(request_.address, {reinterpret_cast<uint8_t*>(&value), request_.size});
  return size == request_.size ? std::optional(value) : std::nullopt;
}

void Watchpoint::read_rings() {
  bool has_lost = false;
  rings_.drain([&](const perf_event_header& header, ByteView record) {
    has_lost |= header.type == PERF_RECORD_LOST;
    if (header.type == PERF_RECORD_SAMPLE) fresh_.push_back(hit_in(record));
  });
  if (reader_) reader_->read(fresh_);
  std::ranges::stable_sort(fresh_, {}, &WatchHit::time_ns);
  // Kernels differ in that, and the first hit shows it.
  if (!sample_comes_first_ && !fresh_.empty() && fresh_.front().time_ns <= sorted_until_ns_)
    sample_comes_first_ = !fresh_.front().has_reading;
  if (sample_comes_first_) join_readings(fresh_, *sample_comes_first_);
  has_lost |= !fresh_.empty() && std::exchange(lost_, lost()) != lost_;
  // Readings keep the history whole, unless it is not known whose they are.
  if (!has_lost || (reader_ && !request_.follows)) return;
  for (auto& [pid, process] : processes_)
    process.history.distrust_until(monotonic_ns() + kernel::kPerfWritingMarginNs);
}

std::vector<WatchHit> Watchpoint::poll(bool is_last) {
  sorted_until_ns_ = is_last ? UINT64_MAX / 2 : monotonic_ns() - kernel::kPerfWritingMarginNs;
  read_rings();
  std::set<int32_t> written;
  for (const WatchHit& hit : fresh_) {
    if (hit.thread && !hit.has_reading) written.insert(hit.thread->pid);
  }
  const auto later = std::ranges::upper_bound(fresh_, sorted_until_ns_, {}, &WatchHit::time_ns);
  for (WatchHit& hit : std::span(fresh_.begin(), later)) {
    const int32_t pid = hit.thread ? hit.thread->pid : request_.pid;
    if (request_.follows || pid == request_.pid) processes_[pid].history.add(std::move(hit));
  }
  fresh_.erase(fresh_.begin(), later);
  // After the last poll, a write would not be seen.
  for (const int32_t pid : is_last ? std::set<int32_t>() : written) {
    const uint64_t begin = monotonic_ns();
    if (const std::optional<uint64_t> value = read_value(pid, processes_[pid]))
      processes_[pid].history.add_reading(begin, monotonic_ns(), *value);
  }

  std::vector<WatchHit> hits;
  std::vector<int32_t> ended;
  for (auto& [pid, process] : processes_) {
    std::vector<WatchHit> taken = process.history.take(sorted_until_ns_);
    const bool is_done = !taken.empty() && process.history.first_waiting_ns() == UINT64_MAX;
    if (is_done && pid != request_.pid && process::is_dying(pid)) ended.push_back(pid);
    std::ranges::move(taken, std::back_inserter(hits));
  }
  for (const int32_t pid : ended) processes_.erase(pid);
  std::erase_if(hits, [](const WatchHit& hit) { return !hit.thread; });
  std::ranges::stable_sort(hits, {}, &WatchHit::time_ns);
  return hits;
}

uint64_t Watchpoint::complete_until_ns() const {
  uint64_t until = sorted_until_ns_;
  for (const auto& [pid, process] : processes_)
    until = std::min(until, process.history.first_waiting_ns() - 1);
  return until;
}

}  // namespace weft::recording
