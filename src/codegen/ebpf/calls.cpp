// Carries values from a function's entry to its return.
#include <algorithm>

#include "codegen/ebpf/lowering.h"

namespace weft::codegen::ebpf {
namespace {

constexpr size_t kCall = offsetof(FrameStart, call);
constexpr size_t kSaved = offsetof(FrameStart, call.saved);
constexpr size_t kKey = offsetof(FrameStart, call_key);

}  // namespace

// Sets up the first two arguments of a helper for maps. The context of fentry and fexit is one stretch of
// the call's own stack, so its address serves as the stack pointer does.
void Lowering::point_to_call() {
  if (has_registers()) fetch_register(r1, Register::rsp);
  code_.store(in_frame(kKey + offsetof(CallKey, stack_address)), has_registers() ? r1 : kContext);
  code_.store(in_frame(kKey + offsetof(CallKey, site)), static_cast<int32_t>(environment_.site));
  code_.move_map(r1, environment_.calls);
  code_.move_address(r2, in_frame(kKey));
}

void Lowering::file_call() {
  // A kretprobe follows only so many calls at once, and the kernel does not tell of those that it missed.
  // They leave their entries behind.
  if (has_registers()) {
    const Label is_new = code_.new_label();
    point_to_call();
    code_.call(BPF_FUNC_map_lookup_elem);
    code_.jump_if(r0, BPF_JEQ, 0, is_new);
    count_for_probe(offsetof(MapCounters, lost_returns));
    code_.bind(is_new);
  }
  point_to_call();
  code_.move_address(r3, in_frame(kCall));
  code_.move(r4, BPF_ANY);
  code_.call(BPF_FUNC_map_update_elem);
}

// In the frame, the entry's time becomes the duration.
void Lowering::take_call() {
  size_t used = offsetof(SavedCall, slots);
  bool needs_duration = false;
  for (const Instruction& it : program_.instructions) {
    if (it.op == ir::Op::read_entry) used = std::max(used, offsetof(SavedCall, slots) + 8 * (it.index + 1));
    needs_duration |= it.op == ir::Op::read_duration;
  }
  const Label done = code_.new_label();
  if (needs_duration) {
    code_.call(BPF_FUNC_ktime_get_ns);
    code_.move(r8, r0);
  }
  code_.store(in_frame(kSaved), 0);
  point_to_call();
  code_.call(BPF_FUNC_map_lookup_elem);
  code_.jump_if(r0, BPF_JEQ, 0, done);
  for (size_t offset = 0; offset < used; offset += 8) {
    code_.load(r1, MemoryOperand{r0} + offset);
    const bool is_time = needs_duration && offset == offsetof(SavedCall, time_ns);
    if (is_time) code_.compute(BPF_SUB, r8, r1);
    code_.store(in_frame(kCall + offset), is_time ? r8 : r1);
  }
  point_to_call();
  code_.call(BPF_FUNC_map_delete_elem);
  code_.bind(done);
}

// Saves r0.
void Lowering::save(size_t offset, int32_t bit) {
  code_.store(in_frame(kCall + offset), r0);
  code_.load(r1, in_frame(kSaved));
  code_.compute(BPF_OR, r1, bit);
  code_.store(in_frame(kSaved), r1);
}

void Lowering::recall(const Instruction& it, size_t offset, int32_t bit) {
  if (environment_.role != ProgramSetup::Role::exit) return code_.jump(target_of(it));
  code_.load(r1, in_frame(kSaved));
  code_.compute(BPF_AND, r1, bit);
  code_.jump_if(r1, BPF_JEQ, 0, target_of(it));
  code_.load(r1, in_frame(kCall + offset));
  keep(it, r1);
}

}  // namespace weft::codegen::ebpf
