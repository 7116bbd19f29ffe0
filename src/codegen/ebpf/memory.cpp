// Reads memory, the kernel's or the current process's.
#include "codegen/ebpf/lowering.h"

namespace weft::codegen::ebpf {
namespace {

using trace::ValueStatus;

constexpr size_t kBound = offsetof(FrameStart, bound);
constexpr int32_t kInstructionPointerWord = 16;

int32_t number_of(ValueStatus status) { return static_cast<int32_t>(status); }

}  // namespace

// Copies r2 bytes from r3 to r1, or zeroes them and leaves r0 negative. The kernel has the upper half of
// the address space, so the address tells whose memory it is.
void Lowering::read_memory(bool is_string) {
  const Label in_kernel = code_.new_label();
  const Label done = code_.new_label();
  code_.jump_if(r3, BPF_JSLT, 0, in_kernel);
  code_.call(is_string ? BPF_FUNC_probe_read_user_str : BPF_FUNC_probe_read_user);
  code_.jump(done);
  code_.bind(in_kernel);
  code_.call(is_string ? BPF_FUNC_probe_read_kernel_str : BPF_FUNC_probe_read_kernel);
  code_.bind(done);
}

void Lowering::load(const Instruction& it) {
  // A kretprobe has replaced the return address on the stack, and gives the real one as rip.
  if (environment_.context == Context::registers_after_return && it.a == ir::Operand::reg(Register::rsp) &&
      it.offset == 0) {
    code_.load(r1, {kContext, 8 * kInstructionPointerWord});
    extend(r1, it.width, it.is_signed);
    return keep(it, r1);
  }
  fetch(r3, it.a);
  code_.move_address(r3, {r3, it.offset});
  code_.move_address(r1, in_frame(kSpare));
  code_.move(r2, int32_t{it.width});
  read_memory(false);
  code_.jump_if(r0, BPF_JNE, 0, target_of(it));
  code_.load(r1, in_frame(kSpare), it.width);
  if (it.is_signed) extend(r1, it.width, true);
  keep(it, r1);
}

void Lowering::put_memory(const Instruction& it) {
  fetch(r3, it.a);
  code_.move_address(r1, field_of(it));
  code_.move(r2, static_cast<int32_t>(it.size));
  read_memory(false);
  code_.jump_if(r0, BPF_JNE, 0, target_of(it));
}

void Lowering::fetch_bound(const Instruction& it) {
  code_.store(in_frame(kBound),
              it.b.kind == ir::Operand::Kind::none ? SecondOperand(-1) : fetch_second(r1, it.b));
}

// How many bytes of the string to read.
void Lowering::count_wanted(Reg target, size_t most) {
  code_.load(target, in_frame(kBound));
  limit(target, static_cast<int32_t>(most));
}

// How many of those lie in its first page. They lie in two at most, so these are all that can be read
// when not all can.
void Lowering::count_in_page(Reg target, const Instruction& it, size_t most) {
  fetch(r1, it.a);
  code_.compute(BPF_AND, r1, static_cast<int32_t>(kPageSize - 1));
  code_.move(target, static_cast<int32_t>(kPageSize));
  code_.compute(BPF_SUB, target, r1);
  code_.load(r1, in_frame(kBound));
  limit(target, r1);
  code_.store(in_frame(kSpare), target);
  code_.load(target, in_frame(kSpare));
  limit(target, static_cast<int32_t>(most));
}

void Lowering::string_equals(const Instruction& it) {
  const std::string& literal = program_.strings.at(it.index);
  const size_t compared = literal.size() + 1;
  const Label has_read = code_.new_label();
  const auto try_to_read = [&] {
    code_.move_address(r1, in_frame(frame_.text));
    code_.move(r2, r8);
    fetch(r3, it.a);
    read_memory(false);
    code_.jump_if(r0, BPF_JEQ, 0, has_read);
  };
  fetch_bound(it);
  count_wanted(r8, compared);
  try_to_read();
  count_in_page(r8, it, compared);
  try_to_read();
  code_.move(r8, 0);
  code_.bind(has_read);
  code_.store(in_frame(kSpare), r8);

  const Label ran_out = code_.new_label();
  const Label equal = code_.new_label();
  const Label done = code_.new_label();
  code_.move(r0, 0);
  for (size_t place = 0; place < compared; place++) {
    code_.load(r1, in_frame(kSpare));
    code_.jump_if(r1, BPF_JEQ, static_cast<int32_t>(place), ran_out);
    code_.load(r1, in_frame(frame_.text + place), 1);
    code_.jump_if(r1, BPF_JNE, int32_t{static_cast<uint8_t>(literal[place])}, done);
  }
  code_.jump(equal);
  code_.bind(ran_out);
  code_.load(r1, in_frame(kSpare));
  code_.load(r2, in_frame(kBound));
  code_.jump_if(r1, BPF_JNE, r2, target_of(it));
  code_.jump_if(r1, BPF_JNE, static_cast<int32_t>(literal.size()), done);
  code_.bind(equal);
  code_.move(r0, 1);
  code_.bind(done);
  keep(it, r0);
}

// r8 is the length, and r9 the status. One byte more than fits is read, to learn whether it is cut.
void Lowering::put_string(const Instruction& it) {
  const size_t most = it.size + 1;
  const Label failed = code_.new_label();
  const Label has_read = code_.new_label();
  const Label done = code_.new_label();
  const auto read = [&](bool is_string) {
    it.op == ir::Op::put_string ? point_to_tail(r1)
                                : code_.move_address(r1, in_entry(static_cast<size_t>(it.offset)) + 8);
    code_.move_address(r2, {r8, is_string ? 1 : 0});
    fetch(r3, it.a);
    read_memory(is_string);
  };
  fetch_bound(it);
  code_.move(r9, number_of(ValueStatus::present));
  count_wanted(r8, most);
  code_.jump_if(r8, BPF_JEQ, 0, done);
  read(!it.exact_length);
  code_.jump_if(r0, BPF_JSLT, 0, failed);
  if (!it.exact_length) {
    // The count includes the terminator, except that Linux 6.1 gives 0 for an empty string of a process.
    code_.move(r8, r0);
    code_.jump_if(r8, BPF_JEQ, 0, done);
    code_.compute(BPF_SUB, r8, 1);
  }
  code_.jump(has_read);

  const Label unreadable = code_.new_label();
  code_.bind(failed);
  count_in_page(r8, it, most);
  read(false);
  code_.jump_if(r0, BPF_JNE, 0, unreadable);
  code_.load(r1, in_frame(kBound));
  code_.jump_if(r1, BPF_JEQ, r8, has_read);
  code_.move(r9, number_of(ValueStatus::truncated));
  code_.jump(has_read);
  code_.bind(unreadable);
  code_.move(r8, 0);
  code_.move(r9, number_of(ValueStatus::unreadable));

  code_.bind(has_read);
  code_.jump_if(r8, BPF_JLE, static_cast<int32_t>(it.size), done);
  code_.move(r8, static_cast<int32_t>(it.size));
  code_.move(r9, number_of(ValueStatus::truncated));
  code_.bind(done);
  it.op == ir::Op::put_string ? end_tail(it) : end_entry_text(it);
}

}  // namespace weft::codegen::ebpf
