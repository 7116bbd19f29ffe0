// Says which processes a recording's BPF programs are for. bpf/process_filter.h is its side in BPF C.
#pragma once

#include <linux/bpf.h>

#include <memory>
#include <vector>

#include "base/mapping.h"
#include "kernel/bpf_object.h"

namespace weft::kernel {

class ProcessFilter {
 public:
  // It starts with no process in it. With `only_names`, a process leaves at the exec of any other program.
  static Result<std::unique_ptr<ProcessFilter>> create(bool follow,
                                                       std::span<const std::string> only_names = {});

  // Before `object` is loaded.
  Result<void> share_with(BpfObject& object) const;
  // For eBPF that is emitted by hand: see ProgramSetup's `finder_of_ids` and `task_test`.
  [[nodiscard]] std::vector<bpf_insn> finder_of_ids() const;
  [[nodiscard]] std::vector<bpf_insn> test_of_ids() const;
  // An array with one value: see bpf/process_states.h.
  [[nodiscard]] int descriptor() const { return descriptor_; }

  void watch(int32_t pid);
  [[nodiscard]] bool watches(int32_t pid) const;
  void watch_from_exec(int32_t pid);
  void watch_all_but_weft();
  // In rising order. Some may have ended.
  [[nodiscard]] std::vector<int32_t> watched() const;
  [[nodiscard]] uint64_t children_left_out() const;
  // Of a watched thread that has ended lately; else empty.
  [[nodiscard]] std::string last_name_of(int32_t tid) const;

 private:
  ProcessFilter(BpfObject object, int descriptor, Mapping states)
      : object_(std::move(object)), descriptor_(descriptor), states_(std::move(states)) {}

  BpfObject object_;
  int descriptor_;
  Mapping states_;
};

}  // namespace weft::kernel
