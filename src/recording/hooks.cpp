#include "recording/hooks.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "layout/shared_header.h"

namespace weft::recording {
namespace {

using ir::Op;
using ir::Operand;

constexpr std::array<uint64_t, 2> kAttachRequests = {PTRACE_ATTACH, PTRACE_SEIZE};
constexpr std::array<uint32_t, 6> kWatchedCalls = {SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_ptrace,
                                                   SYS_arch_prctl,   SYS_prctl,          SYS_seccomp};

class HookWriter {
 public:
  ir::Label new_label() { return program_.label_count++; }
  void place(ir::Label label) { add({.op = Op::label, .label = label}); }
  void add(const ir::Instruction& instruction) { program_.instructions.push_back(instruction); }

  Operand compute(ir::Instruction instruction) {
    instruction.result = program_.temp_count++;
    add(instruction);
    return Operand::temp(instruction.result);
  }

  Operand builtin(ir::Builtin which) {
    return compute({.op = Op::read_builtin, .index = static_cast<uint32_t>(which)});
  }
  Operand int_in(Register name) {
    return compute({.op = Op::zero_extend, .a = Operand::reg(name), .width = 4});
  }
  Operand word_at(Register name) { return compute({.op = Op::load, .a = Operand::reg(name), .label = done}); }

  void skip_unless(Operand value, uint64_t wanted, ir::Label label) {
    add({.op = Op::branch, .a = value, .b = Operand::constant(wanted), .label = label, .negated = true});
  }
  void set_flag(uint32_t variable) {
    add({.op = Op::set_variable, .a = Operand::constant(1), .index = variable});
  }
  void leave_if_equal(Operand left, Operand right) {
    add({.op = Op::branch, .a = left, .b = right, .label = done});
  }
  void leave_if_above(Operand value, uint64_t bound) {
    add({.op = Op::branch,
         .a = value,
         .b = Operand::constant(bound),
         .label = done,
         .condition = ir::Condition::less_or_equal_unsigned,
         .negated = true});
  }

  std::shared_ptr<const ir::Program> finish() {
    place(done);
    return std::make_shared<const ir::Program>(std::move(program_));
  }

 private:
  ir::Program program_;

 public:
  ir::Label done = new_label();
};

// For a hook just after the system call, which leaves its arguments in their registers.
void require_successful_change(HookWriter& hook) {
  hook.skip_unless(Operand::reg(Register::rax), 0, hook.done);
  hook.leave_if_equal(Operand::reg(Register::rsi), Operand::constant(0));
  hook.leave_if_equal(Operand::reg(Register::rsi), Operand::reg(Register::rdx));  // the old value replaced it
}

void write_handler_record(HookWriter& hook, Register which, Register action) {
  // A vfork child shares the memory, but not the handlers.
  const Operand owner = hook.compute({.op = Op::get_variable, .index = layout::kProcessVariable});
  hook.add({.op = Op::branch,
            .a = hook.builtin(ir::Builtin::pid),
            .b = owner,
            .label = hook.done,
            .negated = true});
  const Operand signal = hook.int_in(which);
  for (const auto& [number, variable] : {std::pair(SIGTRAP, layout::kTrapHandlerVariable),
                                         {SIGBUS, layout::kBusHandlerVariable},
                                         {SIGSEGV, layout::kSegvHandlerVariable}}) {
    const ir::Label next = hook.new_label();
    hook.skip_unless(signal, static_cast<uint64_t>(number), next);
    hook.add({.op = Op::set_variable, .a = hook.word_at(action), .index = variable});
    hook.place(next);
  }
}

void write_mask_record(HookWriter& hook, Register operation, Register set) {
  const Operand how = hook.int_in(operation);
  // Programs test whether an address is readable by giving it with an invalid operation.
  hook.leave_if_above(how, SIG_SETMASK);
  const Operand given = hook.word_at(set);
  const Operand joined =
      hook.compute({.op = Op::bit_or, .a = hook.builtin(ir::Builtin::signal_mask), .b = given});
  const Operand removed = hook.compute({.op = Op::bit_xor, .a = joined, .b = given});
  for (const auto& [wanted, mask] :
       {std::pair(SIG_BLOCK, joined), {SIG_UNBLOCK, removed}, {SIG_SETMASK, given}}) {
    const ir::Label next = hook.new_label();
    hook.skip_unless(how, static_cast<uint64_t>(wanted), next);
    hook.add({.op = Op::note_signal_mask, .a = mask});
    hook.place(next);
  }
}

void write_own_renaming(HookWriter& hook, Register option) {
  const ir::Label next = hook.new_label();
  hook.skip_unless(hook.int_in(option), PR_SET_NAME, next);
  hook.add({.op = Op::forget_name});
  hook.place(next);
}

std::shared_ptr<const ir::Program> record_handler() {
  HookWriter hook;
  require_successful_change(hook);
  write_handler_record(hook, Register::rdi, Register::rsi);
  return hook.finish();
}

std::shared_ptr<const ir::Program> record_mask() {
  HookWriter hook;
  require_successful_change(hook);
  write_mask_record(hook, Register::rdi, Register::rsi);
  return hook.finish();
}

// At the entry of syscall(), since its number is gone after the call.
std::shared_ptr<const ir::Program> watch_syscall_function() {
  HookWriter hook;
  const Operand number = hook.int_in(Register::rdi);
  const ir::Label not_seccomp = hook.new_label();
  hook.skip_unless(number, SYS_seccomp, not_seccomp);
  hook.set_flag(layout::kUnknownFilterVariable);
  hook.place(not_seccomp);
  // Most are futex.
  static_assert(std::max({SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_ptrace, SYS_prctl}) < SYS_arch_prctl);
  hook.leave_if_above(number, SYS_arch_prctl);
  const ir::Label not_prctl = hook.new_label();
  hook.skip_unless(number, SYS_prctl, not_prctl);
  write_own_renaming(hook, Register::rsi);
  hook.skip_unless(hook.int_in(Register::rsi), PR_SET_SECCOMP, hook.done);
  hook.set_flag(layout::kUnknownFilterVariable);
  hook.place(not_prctl);
  for (const uint64_t request : kAttachRequests) {
    const ir::Label next = hook.new_label();
    hook.skip_unless(number, SYS_ptrace, next);
    hook.skip_unless(hook.int_in(Register::rsi), request, next);
    hook.add({.op = Op::note_libraries});
    hook.place(next);
  }
  const ir::Label for_signals = hook.new_label();
  hook.skip_unless(number, SYS_arch_prctl, for_signals);
  hook.skip_unless(hook.int_in(Register::rsi), ARCH_SET_GS, hook.done);
  hook.add({.op = Op::stop});

  hook.place(for_signals);
  hook.leave_if_equal(Operand::reg(Register::rdx), Operand::constant(0));
  hook.skip_unless(hook.int_in(Register::r8), sizeof(uint64_t), hook.done);  // the size of a signal set
  const ir::Label for_masks = hook.new_label();
  hook.skip_unless(number, SYS_rt_sigaction, for_masks);
  write_handler_record(hook, Register::rsi, Register::rdx);
  hook.place(for_masks);
  hook.skip_unless(number, SYS_rt_sigprocmask, hook.done);
  write_mask_record(hook, Register::rsi, Register::rdx);
  return hook.finish();
}

std::shared_ptr<const ir::Program> act_if(Op action,
                                          std::initializer_list<std::pair<Register, uint64_t>> arguments) {
  HookWriter hook;
  for (const auto& [name, value] : arguments) hook.skip_unless(hook.int_in(name), value, hook.done);
  hook.add({.op = action});
  return hook.finish();
}

std::shared_ptr<const ir::Program> note_filter(uint32_t call) {
  HookWriter hook;
  if (call == SYS_prctl) write_own_renaming(hook, Register::rdi);
  if (call == SYS_prctl) hook.skip_unless(hook.int_in(Register::rdi), PR_SET_SECCOMP, hook.done);
  hook.set_flag(layout::kUnknownFilterVariable);
  return hook.finish();
}

bool has_small_lock_limit(int32_t pid) {
  constexpr rlim_t kAmple = rlim_t{4} << 30;
  rlimit limit{};
  return geteuid() != 0 && prlimit(pid, RLIMIT_MEMLOCK, nullptr, &limit) == 0 && limit.rlim_cur < kAmple;
}

std::shared_ptr<const ir::Program> stop_if_locking_what_is_mapped() {
  HookWriter hook;
  const Operand current = Operand::constant(MCL_CURRENT);
  hook.skip_unless(hook.compute({.op = Op::bit_and, .a = Operand::reg(Register::rdi), .b = current}),
                   MCL_CURRENT, hook.done);
  hook.add({.op = Op::stop});
  return hook.finish();
}

std::shared_ptr<const ir::Program> make_way_for_other_tracer() {
  HookWriter hook;
  hook.set_flag(layout::kOtherTracerVariable);
  hook.add({.op = Op::stop});
  return hook.finish();
}

std::optional<FileAddress> leak_check_in(const symbols::Module& module) {
  if (!module.find_symbol("__lsan_do_leak_check")) return std::nullopt;
  return module.find_symbol("_ZN11__sanitizer12StopTheWorldEPFvRKNS_20SuspendedThreadsListEPvES3_");
}

}  // namespace

std::optional<Error> reason_for_stop(Hook::Kind hook, int32_t pid) {
  if (hook == Hook::Kind::leak_check) return error("recording.left_for_leak_check", {{"pid", pid}});
  if (hook == Hook::Kind::memory_lock) return error("target.locks_memory", {{"pid", pid}});
  if (hook == Hook::Kind::gs_change) return error("target.uses_gs", {{"pid", pid}});
  return std::nullopt;
}

std::optional<Hook> loader_hook_in(const LoadedImage& image) {
  if (!image.image.is_executable && !image.module().file_name().starts_with("ld") &&
      !symbols::module_matches(image.module(), "libc")) {
    return std::nullopt;
  }
  const std::optional<FileAddress> address = image.module().find_symbol("_dl_debug_state");
  if (!address) return std::nullopt;
  return Hook{Hook::Kind::libraries, *address, act_if(Op::note_libraries, {})};
}

std::vector<Hook> renaming_hooks_in(const LoadedImage& image) {
  const std::optional<FileAddress> entry = image.module().find_symbol("pthread_setname_np");
  if (!entry) return {};
  HookWriter hook;
  hook.compute({.op = Op::add_to_variable, .a = Operand::constant(1), .index = layout::kRenamesVariable});
  const std::shared_ptr<const ir::Program> count = hook.finish();
  std::vector<Hook> hooks;
  if (const auto exits = image.code->exits_of(*entry, image.image.bias)) {
    for (const patch::FunctionExit& exit : *exits)
      hooks.push_back({Hook::Kind::renaming, exit.address, count});
  }
  return hooks;
}

std::vector<Hook> safety_hooks_in(const LoadedImage& image, int32_t pid) {
  const symbols::Module& module = image.module();
  std::vector<Hook> hooks;
  const auto add = [&](Hook::Kind kind, std::optional<FileAddress> address,
                       std::shared_ptr<const ir::Program> program) {
    if (address) hooks.push_back({kind, *address, std::move(program)});
  };

  const bool is_c_library = symbols::module_matches(module, "libc");
  if (is_c_library || image.image.is_executable) {
    for (const auto& [instruction, number] : image.code->find_system_calls(kWatchedCalls)) {
      if (number == SYS_rt_sigaction) {
        add(Hook::Kind::signal_state, instruction.end, record_handler());
      } else if (number == SYS_rt_sigprocmask) {
        add(Hook::Kind::signal_state, instruction.end, record_mask());
      } else if (number == SYS_ptrace) {
        // Any request makes the thread wait until the keeper has finished what it is doing.
        for (const uint64_t request : kAttachRequests)
          add(Hook::Kind::attach, instruction.begin, act_if(Op::note_libraries, {{Register::rdi, request}}));
      } else if (number == SYS_arch_prctl) {
        add(Hook::Kind::gs_change, instruction.begin, act_if(Op::stop, {{Register::rdi, ARCH_SET_GS}}));
      } else {
        add(Hook::Kind::filter, instruction.begin, note_filter(number));
      }
    }
    if (is_c_library || module.interpreter().empty()) {
      if (has_small_lock_limit(pid))
        add(Hook::Kind::memory_lock, module.find_symbol("mlockall"), stop_if_locking_what_is_mapped());
      add(Hook::Kind::gs_change, module.find_symbol("syscall"), watch_syscall_function());
    }
    for (const FileAddress address : image.code->find_gs_base_writes())
      add(Hook::Kind::gs_change, address, act_if(Op::stop, {}));
  }
  if (image.image.is_executable || module.file_name().find("san") != std::string_view::npos) {
    add(Hook::Kind::leak_check, leak_check_in(module), make_way_for_other_tracer());
  }
  return hooks;
}

}  // namespace weft::recording
