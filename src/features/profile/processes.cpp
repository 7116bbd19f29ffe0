#include "features/profile/processes.h"

#include "base/overloaded.h"

namespace weft::profiling {

void SampledProcesses::add_code(SampledProcess& process, const process::MemoryMap& map) {
  if (!map.executable || process.code->space().has(map)) return;
  if (process.code.use_count() > 1)
    process.code = std::make_shared<SampledCode>(common_, process.code->space());
  process.code->add(map);
}

SampledProcess& SampledProcesses::at(int32_t pid) {
  SampledProcess& process = processes_[pid];
  if (!process.code) process.code = std::make_shared<SampledCode>(common_);
  if (!std::exchange(process.is_stale, false) || pid <= 0) return process;
  if (const auto maps = process::read_maps(process::live_thread_of(pid))) {
    for (const process::MemoryMap& map : *maps) add_code(process, map);
  }
  for (const pid_t tid : process::list_threads(pid)) {
    if (const auto status = process::read_status(tid)) process.thread_names[tid] = status->name;
  }
  return process;
}

const std::string& SampledProcesses::thread_name(int32_t pid, int32_t tid) {
  const auto [entry, is_new] = at(pid).thread_names.try_emplace(tid);
  if (is_new) {
    const std::optional<process::TaskStatus> status = process::read_status(tid);
    entry->second = status ? status->name : tid == 0 ? "[idle]" : "[ended]";
  }
  return entry->second;
}

void SampledProcesses::on_fork(int32_t pid, int32_t tid, const Forked& fork) {
  std::string name = thread_name(fork.parent_pid, fork.parent_tid);
  if (pid != fork.parent_pid) processes_[pid] = {.code = at(fork.parent_pid).code, .is_stale = false};
  at(pid).thread_names[tid] = std::move(name);
}

// The first thread's name stays, since it can still be sampled on its way out.
void SampledProcesses::on_exit(int32_t pid, int32_t tid) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  SampledProcess& process = found->second;
  if (tid != pid) {
    process.thread_names.erase(tid);
  } else if (process.thread_names.size() <= 1) {
    process.code.reset();
    process.is_stale = true;
  }
}

void SampledProcesses::apply(const Observation& observation) {
  const int32_t pid = observation.pid;
  const auto rename = [&](const Renamed& it) {
    if (it.by_exec)
      processes_[pid] = {
          .code = std::make_shared<SampledCode>(common_), .is_stale = false, .is_in_exec = true};
    at(pid).thread_names[observation.tid] = it.name;
  };
  std::visit(Overloaded{[&](const CodeMapped& it) { add_code(at(pid), it.map); }, rename,
                        [&](const Forked& it) { on_fork(pid, observation.tid, it); },
                        [&](const Exited&) { on_exit(pid, observation.tid); },
                        [&](const Lapse&) { mark_all_stale(); }, [](const RawSample&) {}},
             observation.what);
}

void SampledProcesses::read_anew(int32_t pid) {
  processes_.erase(pid);
  at(pid);
}

void SampledProcesses::mark_all_stale() {
  for (auto& [pid, process] : processes_) process.is_stale = true;
}

}  // namespace weft::profiling
