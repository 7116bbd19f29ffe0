// What a sampler sees of its target, before any of it is unwound or named.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "features/profile/events.h"
#include "kernel/source.h"
#include "process/proc_files.h"
#include "stacks/unwinder.h"
#include "threads/live_code.h"

namespace weft::profiling {

// As much as the kernel will copy, beside the longest stack of its own.
constexpr size_t kStackCopySize = 63 << 10;

struct RawSample {
  uint64_t weight = 0;
  std::vector<uint64_t> kernel_stack;  // the instruction, then return addresses
  std::optional<stacks::Unwinder::Registers> user;
  bool is_32_bit = false;
  Bytes user_stack;  // from rsp up
  // Under --wall, in place of all those.
  std::optional<threads::LiveCode::Stack> unwound;
  std::string cause;   // empty on a CPU
  uint32_t looks = 1;  // that have found the thread there
};

struct CodeMapped {
  process::MemoryMap map;
};

struct Renamed {
  std::string name;
  bool by_exec = false;
};

struct Forked {
  int32_t parent_pid = 0;
  int32_t parent_tid = 0;
};

struct Exited {};

// Observations of any kind were lost.
struct Lapse {};

struct Observation {
  uint64_t time_ns = 0;
  int32_t pid = 0;
  int32_t tid = 0;
  std::variant<RawSample, CodeMapped, Renamed, Forked, Exited, Lapse> what;
};

class Sampler {
 public:
  virtual ~Sampler() = default;

  // Appends in the order of time. After stop(), it gives all that is left.
  virtual kernel::Source::Progress read(std::vector<Observation>& observations) = 0;
  virtual void set_paused(bool paused) = 0;
  virtual void stop() = 0;
  // Says whether it is new to the sampler.
  virtual Result<bool> add_process(int32_t pid) = 0;
  [[nodiscard]] virtual bool has_live_thread() const = 0;
  [[nodiscard]] virtual uint64_t lost() const = 0;
  // CPU time that no sample, taken or lost, stands for. Empty if it cannot be known.
  [[nodiscard]] virtual std::optional<uint64_t> unsampled_ns() const = 0;
  virtual void add_notices(std::vector<Error>& notices) const = 0;
};

// A varying period is that of a clock, and is the mean.
enum class Period : uint8_t { exact, varying };

// `attributes` say what to sample, and how often. With a period of 0 it only watches threads come and go.
Result<std::unique_ptr<Sampler>> sample_with_perf(perf_event_attr attributes, Period period,
                                                  const kernel::SourceContext& context);
Result<std::unique_ptr<Sampler>> sample_with_ptrace(uint64_t period_ns, Period period,
                                                    const kernel::SourceContext& context);
// Samples threads whether or not they run.
Result<std::unique_ptr<Sampler>> sample_wall_time(uint64_t period_ns, const kernel::SourceContext& context);

}  // namespace weft::profiling
