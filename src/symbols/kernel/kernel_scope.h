// The names that an expression can use at a site in the kernel.
#pragma once

#include "symbols/kernel/kernel.h"
#include "symbols/scope.h"

namespace weft::symbols {

// A tracepoint has no registers, so its arguments are described as if they were in these.
constexpr std::array<Register, 12> kTracepointRegisters = {
    Register::rdi, Register::rsi, Register::rdx, Register::rcx, Register::r8,  Register::r9,
    Register::r10, Register::r11, Register::r12, Register::r13, Register::r14, Register::r15};

struct KernelSite {
  CodeSite code;  // its address is the running kernel's; 0 if that is hidden, and for a tracepoint
  std::string module;
  bool is_tracepoint = false;
  std::string group;    // a tracepoint's; empty if unknown
  uint64_t size = 0;    // of the function
  uint64_t offset = 0;  // in it
  // Several functions of the module have the name, so its types may be another's.
  bool is_ambiguous = false;

  // One system call's view of the tracepoint `sys_enter` or `sys_exit`.
  struct SystemCall {
    struct Argument {
      std::vector<std::string> names;  // the first is shown
      trace::TypeRef type;
    };
    uint32_t number = 0;
    bool is_exit = false;
    std::vector<Argument> arguments;
  };
  std::optional<SystemCall> system_call;

  // By which the kernel knows it.
  [[nodiscard]] std::string tracepoint_name() const {
    return !system_call ? code.function : system_call->is_exit ? "sys_exit" : "sys_enter";
  }
};

// Empty if the kernel has no types for it.
std::optional<Prototype> prototype_at(Kernel& kernel, const KernelSite& site);
// How many registers hold the arguments. Empty if some are passed in memory, or the result is.
std::optional<size_t> count_argument_registers(const Prototype& prototype);

// `kernel` outlives the scope.
std::unique_ptr<Scope> scope_at(Kernel& kernel, const KernelSite& site);

}  // namespace weft::symbols
