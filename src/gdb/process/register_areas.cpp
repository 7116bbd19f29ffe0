#include "gdb/process/register_areas.h"

#include <algorithm>

#include "process/thread.h"

namespace weft::gdb {
namespace {

using process::Registers;

constexpr size_t kXsave = sizeof(Registers);
constexpr size_t kTagByte = kXsave + 4;
constexpr size_t kEnabledComponents = kXsave + 464;  // where Linux puts XCR0
constexpr size_t kComponentsInUse = kXsave + 512;
constexpr uint8_t kAvxComponent = 4;
constexpr size_t kFstat = kFctrl + 1;
constexpr size_t kFtag = kFctrl + 2;

struct AreaField {
  size_t offset = 0;
  size_t size = 0;
};

AreaField field_of_register(size_t number) {
  constexpr std::array<size_t, kSt0> kGeneral = {
      offsetof(Registers, rax), offsetof(Registers, rbx), offsetof(Registers, rcx),
      offsetof(Registers, rdx), offsetof(Registers, rsi), offsetof(Registers, rdi),
      offsetof(Registers, rbp), offsetof(Registers, rsp), offsetof(Registers, r8),
      offsetof(Registers, r9),  offsetof(Registers, r10), offsetof(Registers, r11),
      offsetof(Registers, r12), offsetof(Registers, r13), offsetof(Registers, r14),
      offsetof(Registers, r15), offsetof(Registers, rip), offsetof(Registers, eflags),
      offsetof(Registers, cs),  offsetof(Registers, ss),  offsetof(Registers, ds),
      offsetof(Registers, es),  offsetof(Registers, fs),  offsetof(Registers, gs)};
  // GDB calls the halves of the two 64-bit pointers a segment and an offset.
  constexpr std::array<AreaField, 8> kX87Control = {
      {{0, 2}, {2, 2}, {4, 1}, {12, 4}, {8, 4}, {20, 4}, {16, 4}, {6, 2}}};
  const size_t size = register_size(number);
  if (number < kSt0) return {kGeneral.at(number), size};
  if (number < kFctrl) return {kXsave + offsetof(user_fpregs_struct, st_space) + 16 * (number - kSt0), size};
  if (number < kXmm0)
    return {kXsave + kX87Control.at(number - kFctrl).offset, kX87Control.at(number - kFctrl).size};
  if (number < kMxcsr)
    return {kXsave + offsetof(user_fpregs_struct, xmm_space) + 16 * (number - kXmm0), size};
  if (number == kMxcsr) return {kXsave + offsetof(user_fpregs_struct, mxcsr), size};
  if (number == kOrigRax) return {offsetof(Registers, orig_rax), size};
  if (number == kFsBase) return {offsetof(Registers, fs_base), size};
  if (number == kGsBase) return {offsetof(Registers, gs_base), size};
  return {kComponentsInUse + 64 + 16 * (number - kYmm0High), size};
}

bool has_avx(ByteView areas) {
  return areas.size() > kComponentsInUse && (areas[kEnabledComponents] & kAvxComponent) != 0;
}

enum X87Tag : uint8_t { kValidTag, kZeroTag, kSpecialTag, kEmptyTag };

X87Tag tag_of_number(ByteView number) {
  const uint64_t significand = *read_at<uint64_t>(number, 0);
  const unsigned exponent = *read_at<uint16_t>(number, 8) & 0x7fffU;
  if (exponent == 0) return significand == 0 ? kZeroTag : kSpecialTag;
  return exponent != 0x7fff && significand >> 63 != 0 ? kValidTag : kSpecialTag;
}

// The area has one bit for each x87 register, and GDB the two of the full tag word.
uint64_t full_tags(uint8_t in_use, const RegisterFile& registers) {
  const uint64_t top = registers.value(kFstat) >> 11;
  uint64_t tags = 0;
  for (uint64_t index = 0; index < 8; index++) {
    const bool is_used = (in_use >> index & 1) != 0;
    const X87Tag tag = is_used ? tag_of_number(registers.bytes(kSt0 + (index - top) % 8)) : kEmptyTag;
    tags |= uint64_t{tag} << 2 * index;
  }
  return tags;
}

uint8_t abridged_tags(uint64_t tags) {
  unsigned in_use = 0;
  for (unsigned index = 0; index < 8; index++)
    in_use |= (tags >> 2 * index & 3) != kEmptyTag ? 1U << index : 0;
  return static_cast<uint8_t>(in_use);
}

}  // namespace

RegisterFile registers_from_areas(ByteView areas) {
  RegisterFile registers;
  for (size_t number = 0; number < (has_avx(areas) ? kRegisterCount : kYmm0High); number++) {
    const AreaField field = field_of_register(number);
    registers.set(number, areas.subspan(field.offset, field.size));
  }
  registers.set(kFtag, full_tags(areas[kTagByte], registers));
  return registers;
}

Bytes areas_with_registers(Bytes areas, const RegisterFile& wanted) {
  const RegisterFile before = registers_from_areas(areas);
  bool changes_xsave = false;
  for (size_t number = 0; number < kRegisterCount; number++) {
    if (!before.has(number) || std::ranges::equal(before.bytes(number), wanted.bytes(number))) continue;
    const AreaField field = field_of_register(number);
    std::copy_n(wanted.bytes(number).begin(), field.size, areas.data() + field.offset);
    if (number == kFtag) areas[kTagByte] = abridged_tags(wanted.value(kFtag));
    changes_xsave |= field.offset >= kXsave;
  }
  if (!changes_xsave) areas.resize(kXsave);
  // The kernel resets what is not marked as in use.
  if (areas.size() > kComponentsInUse) areas[kComponentsInUse] |= has_avx(areas) ? uint8_t{7} : uint8_t{3};
  return areas;
}

}  // namespace weft::gdb
