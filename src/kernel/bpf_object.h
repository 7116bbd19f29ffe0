// A compiled BPF C file, on its way into the kernel. All of it leaves the kernel with its descriptors.
#pragma once

#include <linux/bpf.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "kernel/refusals.h"

struct bpf_object;

// At the top of a file, outside any namespace: defines NAME_object(), the bytes of bpf/NAME.bpf.c.
#define WEFT_BPF_OBJECT(name)                         \
  extern "C" const uint8_t weft_bpf_##name##_begin[]; \
  extern "C" const uint8_t weft_bpf_##name##_end[];   \
  static ::weft::ByteView name##_object() { return {&weft_bpf_##name##_begin[0], &weft_bpf_##name##_end[0]}; }

namespace weft::kernel {

// Its inode, or 0 for the first one, whose ids are those that the kernel uses.
uint32_t own_pid_namespace();

class BpfObject {
 public:
  static Result<BpfObject> open(const std::string& name, ByteView bytes);

  // These are for before load().
  // All of the object's `const volatile` variables, so best one struct.
  Result<void> set_constants(ByteView bytes);
  Result<void> set_map_entries(const char* map, uint32_t count);
  Result<void> share_map(const char* map, int descriptor);
  [[nodiscard]] std::vector<std::string> programs() const;
  // What follows the slash in the program's SEC().
  [[nodiscard]] std::string tracepoint_of(const std::string& program) const;
  // Once it is loaded: the instructions name its maps, and the functions that they call follow them.
  [[nodiscard]] std::vector<bpf_insn> code_of(const char* program) const;
  void leave_out(const std::string& program);

  Result<void> load();
  // Attaches the loaded programs, all tp_btf, raw_tp, fentry or fexit, in the order of the object.
  Result<void> attach();
  // Leaves just those attached that `is_wanted` says yes to.
  Result<void> attach_only(const std::function<bool(std::string_view program)>& is_wanted);
  void detach() { links_.clear(); }

  [[nodiscard]] int map_descriptor(const char* map) const;
  // How often the kernel skipped the program, which would have run inside itself. That is for any process.
  [[nodiscard]] uint64_t recursion_misses(const std::string& program) const;
  [[nodiscard]] bpf_object* get() const { return object_.get(); }

 private:
  struct Closer {
    void operator()(bpf_object* object) const;
  };

  BpfObject(std::string name, bpf_object* object) : name_(std::move(name)), object_(object) {}

  std::string name_;
  std::unique_ptr<bpf_object, Closer> object_;
  std::map<std::string, Descriptor> links_;  // by program
};

uint64_t recursion_misses(int program_descriptor);

}  // namespace weft::kernel
