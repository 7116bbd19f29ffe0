// Compiles the IR to eBPF. Maps are named by their descriptors, but nothing here asks the kernel.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "codegen/ebpf/assembler.h"
#include "codegen/ebpf/maps.h"
#include "error/result.h"

namespace weft::codegen::ebpf {

constexpr size_t kMaxInstructions = 8192;

// What the kernel gives the program.
enum class Context : uint8_t {
  registers,               // a kprobe's pt_regs
  registers_after_return,  // a kretprobe's
  typed_words,             // the arguments of fentry, and the result too for fexit
  words,                   // the arguments of a raw tracepoint
};

struct TableMap {
  // With `by`, a hash whose keys are records, padded with zeros to their greatest size. Without, an array
  // of one Row for each CPU.
  int map = -1;
  uint32_t number = 0;  // in Control::dropped
};

struct ProgramSetup {
  Context context = Context::words;
  // The register that each word of the context stands for.
  std::vector<std::optional<Register>> words;

  // An entry program files a SavedCall under `site`, and the return program takes it out.
  enum class Role : uint8_t { alone, entry, exit } role = Role::alone;
  uint32_t site = 0;

  int control = -1;  // one Control
  int ring = -1;
  int calls = -1;  // CallKey to SavedCall
  // A per-CPU array with values of frame_size() or more. A frame belongs to one program, which the kernel
  // never runs twice at once on a CPU.
  int frames = -1;
  uint32_t frame = 0;
  const std::map<uint32_t, TableMap>* tables = nullptr;  // by schema
  // By their ids. A key is an entry's, with each text at its greatest length.
  const std::map<uint32_t, int>* maps = nullptr;

  // A function that stands in for the helper get_current_pid_tgid, in a PID namespace.
  std::vector<bpf_insn> finder_of_ids;
  // Turns those ids in r0 into 1 if the task is watched, and overwrites r1. Without it, all are.
  std::vector<bpf_insn> task_test;
};

Result<uint32_t> frame_size(const ir::Program& program);
Result<std::vector<bpf_insn>> compile(const ir::Program& program, const ProgramSetup& environment);

}  // namespace weft::codegen::ebpf
