#include "symbols/elf/call_frames.h"

#include <dwarf.h>

#include <utility>

namespace weft::symbols {
namespace {

constexpr int kRbx = 3;
constexpr int kRbp = 6;
constexpr int kRsp = 7;
constexpr int kReturnAddress = 16;

std::span<const Dwarf_Op> frame_address_operations(Dwarf_Frame* frame) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &operations, &count) != 0) return {};
  return {operations, count};
}

}  // namespace

std::optional<FrameRules> FrameRules::at(Dwarf_CFI* information, FileAddress address) {
  Dwarf_Frame* frame = nullptr;
  if (information == nullptr || dwarf_cfi_addrframe(information, address.value, &frame) != 0) {
    return std::nullopt;
  }
  return FrameRules(frame, address);
}

FileAddress FrameRules::end() const {
  Dwarf_Addr end = 0;
  dwarf_frame_info(frame_.get(), nullptr, &end, nullptr);
  return std::max(FileAddress(end), address_ + 1);
}

std::optional<FrameAddressRule> FrameRules::frame_address() const {
  if (is_plt()) return FrameAddressRule{kRsp, address_.value % 16 >= 11 ? 16 : 8};
  std::span<const Dwarf_Op> operations = frame_address_operations(frame_.get());
  if (operations.empty()) return std::nullopt;
  const Dwarf_Op& first = operations.front();
  FrameAddressRule rule;
  if (first.atom == DW_OP_bregx) {
    rule = {first.number, static_cast<int64_t>(first.number2)};
  } else if (first.atom >= DW_OP_breg0 && first.atom <= DW_OP_breg15) {
    rule = {static_cast<uint64_t>(first.atom - DW_OP_breg0), static_cast<int64_t>(first.number)};
  } else {
    return std::nullopt;
  }
  for (const Dwarf_Op& operation : operations.subspan(1)) {
    if (operation.atom == DW_OP_deref && !rule.is_indirect && rule.addend == 0) {
      rule.is_indirect = true;
    } else if (operation.atom == DW_OP_plus_uconst) {
      rule.addend += operation.number;
    } else {
      return std::nullopt;
    }
  }
  return rule;
}

bool FrameRules::is_plt() const {
  const std::span<const Dwarf_Op> operations = frame_address_operations(frame_.get());
  return operations.size() == 9 && operations[0].atom == DW_OP_breg7 && operations[1].atom == DW_OP_breg16 &&
         operations[4].atom == DW_OP_lit11;
}

bool FrameRules::is_outermost() const {
  Dwarf_Op storage[3];
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  return dwarf_frame_register(frame_.get(), kReturnAddress, storage, &operations, &count) == 0 &&
         count == 0 && operations != nullptr;
}

// 0 if the register is unchanged; nothing if it is somewhere that a row cannot name.
std::optional<int16_t> FrameRules::saved_at(int dwarf_register) const {
  Dwarf_Op storage[3];
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame_.get(), dwarf_register, storage, &operations, &count) != 0) {
    return std::nullopt;
  }
  if (count == 0) return 0;
  if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa || operations[1].atom != DW_OP_plus_uconst) {
    return std::nullopt;
  }
  const auto offset = static_cast<int64_t>(operations[1].number);
  if (!std::in_range<int16_t>(offset)) return std::nullopt;
  return static_cast<int16_t>(offset);
}

UnwindRow::Base FrameRules::base_of(const FrameAddressRule& rule) const {
  using Base = UnwindRow::Base;
  if (rule.addend != 0 || !std::in_range<int32_t>(rule.offset) || saved_at(kReturnAddress) != -8) {
    return Base::unknown;
  }
  if (rule.is_indirect) return rule.dwarf_register == kRbp ? Base::rbp_indirect : Base::unknown;
  if (!saved_at(kRbp)) return Base::unknown;
  if (rule.dwarf_register == kRsp) return Base::rsp;
  if (rule.dwarf_register == kRbp) return Base::rbp;
  return rule.dwarf_register == kRbx ? Base::rbx : Base::unknown;
}

UnwindRow FrameRules::row() const {
  bool is_signal_frame = false;
  dwarf_frame_info(frame_.get(), nullptr, nullptr, &is_signal_frame);
  if (is_signal_frame) return {address_, UnwindRow::Base::signal_frame};
  if (is_outermost()) return {address_, UnwindRow::Base::outermost};
  if (is_plt()) return {address_, UnwindRow::Base::plt, 8};
  const auto rule = frame_address();
  const UnwindRow::Base base = rule ? base_of(*rule) : UnwindRow::Base::unknown;
  if (base == UnwindRow::Base::unknown) return {address_};
  return {address_, base, static_cast<int32_t>(rule->offset), saved_at(kRbp).value_or(0),
          saved_at(kRbx).value_or(0)};
}

}  // namespace weft::symbols
