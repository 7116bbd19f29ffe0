#include "recording/refusals.h"

#include <asm/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <functional>

namespace weft::recording {
namespace {

using Match = std::function<bool(ByteView code, size_t offset, FileAddress address)>;

bool code_has(const symbols::Module& module, ByteView pattern, const Match& is_real) {
  for (const symbols::Segment& segment : module.segments()) {
    if (!segment.executable) continue;
    for (ByteView rest = segment.bytes;;) {
      const void* found = memmem(rest.data(), rest.size(), pattern.data(), pattern.size());
      if (found == nullptr) break;
      const auto offset = static_cast<size_t>(static_cast<const uint8_t*>(found) - segment.bytes.data());
      if (is_real(segment.bytes, offset, segment.range.begin + offset)) return true;
      rest = segment.bytes.subspan(offset + 1);
    }
  }
  return false;
}

// wrgsbase is f3, perhaps a REX prefix, 0f ae, and 11 011 rrr.
bool writes_gs_base(const LoadedImage& executable) {
  return code_has(
      executable.module(), as_bytes("\x0f\xae"), [&](ByteView code, size_t offset, FileAddress address) {
        if ((read_at<uint8_t>(code, offset + 2).value_or(0) & 0xf8) != 0xd8) return false;
        const size_t prefixes = (read_at<uint8_t>(code, offset - 1).value_or(0) & 0xf0) == 0x40 ? 2 : 1;
        return read_at<uint8_t>(code, offset - prefixes) == 0xf3 &&
               executable.code->check_instruction_start(address - prefixes);
      });
}

// ARCH_SET_GS is put in an argument register, near the call's number or in a program that imports the call.
bool asks_to_set_gs(const LoadedImage& executable) {
  constexpr size_t kNear = 48;
  const uint32_t request = ARCH_SET_GS;
  const uint32_t call = SYS_arch_prctl;
  return code_has(
      executable.module(), bytes_of(request), [&](ByteView code, size_t offset, FileAddress address) {
        const uint8_t opcode = read_at<uint8_t>(code, offset - 1).value_or(0);
        if (opcode != 0xbf && opcode != 0xbe) return false;
        const std::string_view around = as_text(code).substr(offset - std::min(offset, kNear), 2 * kNear);
        const auto imports_call = [](const symbols::Relocation& relocation) {
          return relocation.symbol == "arch_prctl";
        };
        return (around.find(as_text(bytes_of(call))) != std::string_view::npos ||
                std::ranges::any_of(executable.module().relocations(), imports_call)) &&
               executable.code->check_instruction_start(address - 1);
      });
}

}  // namespace

Result<void> check_can_be_traced(const LoadedImage& executable, int32_t pid) {
  const symbols::Module& module = executable.module();
  for (const std::string_view section : {".go.buildinfo", ".gopclntab", ".note.go.buildid"}) {
    if (module.find_section(section) != nullptr) return error("target.go_runtime", {{"path", module.path()}});
  }
  if (writes_gs_base(executable) || asks_to_set_gs(executable))
    return error("target.uses_gs", {{"pid", pid}});
  return {};
}

}  // namespace weft::recording
