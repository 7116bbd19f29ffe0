#include "patch/unwinding.h"

#include <algorithm>

#include "patch/module_code_state.h"
#include "patch/operands.h"

namespace weft::patch {
namespace {

// Every longjmp of glibc ends so, and only some of them have a name: mov %r8,%rsp; mov %r9,%rbp.
constexpr std::string_view kEndOfGlibcJump = "\x4c\x89\xc4\x4c\x89\xcd";
// In a cursor of LLVM's libunwind: a table pointer, an address space, and seven other registers come first.
constexpr uint64_t kStackPointerInLlvmCursor = 72;

// The first `mov` into `target` from memory at rdi, in the named function.
std::optional<UnwindingSite> load_from_argument(ModuleCode& code, std::string_view function,
                                                Register target) {
  const std::optional<FileAddress> entry = code.state().module->find_symbol(function);
  if (!entry) return std::nullopt;
  for (const Instruction& instruction : code.state().instructions_from(*entry)) {
    const Operands operands(code.state().map().bytes(instruction.range()));
    if (instruction.is_call()) break;
    if (operands.mnemonic() != ZYDIS_MNEMONIC_MOV || operands.register_at(0) != target ||
        !operands.is_memory(1) || general_register(operands[1].mem.base) != Register::rdi) {
      continue;
    }
    const auto offset = static_cast<uint64_t>(operands[1].mem.disp.value);
    return UnwindingSite{instruction.address,
                         {.base = Register::rdi, .displacement = offset, .in_memory = true}};
  }
  return std::nullopt;
}

void add_glibc_jumps(ModuleCode& code, std::vector<UnwindingSite>& sites) {
  for (const symbols::Segment& segment : code.state().module->segments()) {
    const std::string_view text = segment.executable ? as_text(segment.bytes) : "";
    for (size_t at = text.find(kEndOfGlibcJump); at != text.npos; at = text.find(kEndOfGlibcJump, at + 1)) {
      const FileAddress address = segment.range.begin + at;
      if (code.check_instruction_start(address)) sites.push_back({address, {.base = Register::r8}});
    }
  }
}

}  // namespace

std::vector<UnwindingSite> find_unwinding_sites(ModuleCode& code) {
  const symbols::Module& module = *code.state().module;
  std::vector<UnwindingSite> sites;
  if (module.find_symbol("longjmp") || module.find_symbol("__longjmp_chk")) {
    add_glibc_jumps(code, sites);
    const std::optional<UnwindingSite> musl =
        sites.empty() ? load_from_argument(code, "longjmp", Register::rsp) : std::nullopt;
    if (musl) sites.push_back(*musl);
  }
  // A language's handler calls this once it has chosen a landing pad. Its argument describes the pad's frame.
  const std::optional<FileAddress> chosen = module.find_symbol("_Unwind_SetIP");
  if (!chosen) return sites;
  if (module.find_symbol("unw_get_reg") || module.find_symbol("__unw_get_reg")) {
    sites.push_back(
        {*chosen, {.base = Register::rdi, .displacement = kStackPointerInLlvmCursor, .in_memory = true}});
  } else if (const std::optional<UnwindingSite> getter =
                 load_from_argument(code, "_Unwind_GetCFA", Register::rax)) {
    sites.push_back({*chosen, getter->stack_pointer});
  }
  return sites;
}

bool keeps_callers_registers(ModuleCode& code, FileAddress entry) {
  return std::ranges::any_of(code.state().instructions_from(entry), [&](const Instruction& instruction) {
    const std::string_view bytes =
        instruction.may_change_rsp ? as_text(code.state().map().bytes(instruction.range())) : "";
    return bytes == "\x53" || bytes == "\x41\x54";  // push %rbx; push %r12
  });
}

}  // namespace weft::patch
