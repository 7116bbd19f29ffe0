// The sampled processes: their code and the names of their threads, as of the observation at hand.
#pragma once

#include "features/profile/capture.h"
#include "features/profile/sampled_code.h"

namespace weft::profiling {

struct SampledProcess {
  std::shared_ptr<SampledCode> code;  // a child shares its parent's until either maps code
  std::unordered_map<int32_t, std::string> thread_names;
  bool is_stale = true;     // /proc may know more
  bool is_in_exec = false;  // its registers are still those of the program that it has left
};

class SampledProcesses {
 public:
  SampledProcess& at(int32_t pid);
  const std::string& thread_name(int32_t pid, int32_t tid);
  // Anything but a sample.
  void apply(const Observation& observation);
  void mark_all_stale();
  void read_anew(int32_t pid);

 private:
  void add_code(SampledProcess& process, const process::MemoryMap& map);
  void on_fork(int32_t pid, int32_t tid, const Forked& fork);
  void on_exit(int32_t pid, int32_t tid);

  SampledCode::Common common_;
  std::unordered_map<int32_t, SampledProcess> processes_;
};

}  // namespace weft::profiling
