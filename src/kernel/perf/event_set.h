// One event, opened for all of a recording's target.
#pragma once

#include <span>
#include <vector>

#include "base/descriptor.h"
#include "kernel/perf/core_kinds.h"
#include "kernel/source.h"

namespace weft::kernel {

struct OpenEvent {
  Descriptor descriptor;
  int cpu = -1;
  size_t unit = 0;  // tells a hybrid processor's kinds of cores apart
};

class EventSet {
 public:
  // An event that writes to a ring is inherited only if it is bound to a CPU.
  enum class Spread : uint8_t { per_thread, per_thread_and_cpu };

  // It is off until set_enabled(), or until a launched command's exec. New threads inherit it, and with
  // --follow new processes.
  static Result<EventSet> open(perf_event_attr attributes, const EventTargets& context, Spread spread);

  // Gives the new events, which are off. The caller knows that it has inherited none.
  Result<std::span<const OpenEvent>> add_process(int32_t pid);

  void set_enabled(bool enabled) const;
  // Whether the process had begun before its parent, which has the event, got it.
  [[nodiscard]] bool came_before(int32_t child) const { return earlier_children_.contains(child); }
  [[nodiscard]] std::span<const OpenEvent> events() const { return events_; }
  // Threads that began while the others were being reached, and may not have inherited it.
  [[nodiscard]] size_t doubtful_threads() const { return doubtful_threads_; }
  [[nodiscard]] bool has_live_thread() const;
  [[nodiscard]] bool is_inherited() const { return is_inherited_; }
  // The kinds of a hybrid processor's cores that do not have the event.
  [[nodiscard]] const std::vector<std::string>& cores_left_out() const { return cores_left_out_; }
  // It must have been opened with both of its times in its `read_format`.
  [[nodiscard]] CounterReading read_count() const;

 private:
  struct Unit {
    perf_event_attr attributes{};
    std::set<int> cpus;  // empty for all
  };

  void choose_units(const perf_event_attr& attributes);
  Result<void> add(int32_t tid, bool on_each_cpu);
  Result<void> add_threads_of(int32_t pid);

  std::vector<Unit> units_;
  std::vector<std::string> cores_left_out_;
  std::vector<OpenEvent> events_;
  Spread spread_ = Spread::per_thread;
  bool is_inherited_ = false;
  bool follows_ = false;
  std::set<pid_t> earlier_children_;
  size_t doubtful_threads_ = 0;
};

}  // namespace weft::kernel
