#include "stacks/unwinder.h"

#include <sys/ucontext.h>

namespace weft::stacks {

using symbols::UnwindRow;

std::optional<Unwinder::End> Unwinder::step(const UnwindRow& row) {
  if (row.base == UnwindRow::Base::outermost) return End::outermost;
  if (row.base == UnwindRow::Base::unknown) return End::no_rule;
  const uint64_t callee_rsp = registers_.rsp;
  is_at_return_ = row.base != UnwindRow::Base::signal_frame;
  registers_ = is_at_return_ ? caller_by(row) : interrupted_frame();
  if (failure_) return failure_;
  // A copy holds one stack. In memory, the caller may be on another one, at a lower address.
  if (memory_ == nullptr && is_at_return_ && registers_.rsp <= callee_rsp) return End::no_rule;
  return registers_.rip != 0 ? std::nullopt : std::optional(End::outermost);
}

uint64_t Unwinder::load(uint64_t address) {
  constexpr uint64_t kLargestStack = 1 << 23;
  const uint64_t offset = address - copy_start_;
  const std::optional<uint64_t> word = memory_ != nullptr
                                           ? memory_->read_value<uint64_t>(RuntimeAddress(address))
                                           : read_at<uint64_t>(copy_, offset);
  if (!word && !failure_)
    failure_ = memory_ != nullptr || offset < kLargestStack ? End::unreadable : End::no_rule;
  return word.value_or(0);
}

// In an epilogue the rule still names the slot of a register that has been popped from it.
uint64_t Unwinder::restored(uint64_t current, uint64_t frame, int16_t saved_at) {
  const uint64_t slot = frame + static_cast<uint64_t>(int64_t{saved_at});
  return saved_at == 0 || slot < copy_start_ ? current : load(slot);
}

uint64_t Unwinder::frame_address(const UnwindRow& row) {
  const auto offset = static_cast<uint64_t>(int64_t{row.offset});
  switch (row.base) {
    case UnwindRow::Base::rbp:
      return registers_.rbp + offset;
    case UnwindRow::Base::rbx:
      return registers_.rbx + offset;
    case UnwindRow::Base::rbp_indirect:
      return load(registers_.rbp + offset);
    case UnwindRow::Base::plt:
      return registers_.rsp + (registers_.rip % 16 >= 11 ? 16 : 8);
    default:
      return registers_.rsp + offset;
  }
}

Unwinder::Registers Unwinder::caller_by(const UnwindRow& row) {
  const uint64_t frame = frame_address(row);
  return {.rbx = restored(registers_.rbx, frame, row.saved_rbx),
          .rbp = row.base == UnwindRow::Base::rbp_indirect ? load(registers_.rbp)
                                                           : restored(registers_.rbp, frame, row.saved_rbp),
          .rsp = frame,
          .rip = load(frame - sizeof(uint64_t))};
}

Unwinder::Registers Unwinder::interrupted_frame() {
  const auto saved = [&](size_t index) {
    return load(registers_.rsp + offsetof(ucontext_t, uc_mcontext.gregs) + index * sizeof(greg_t));
  };
  return {saved(REG_RBX), saved(REG_RBP), saved(REG_RSP), saved(REG_RIP)};
}

}  // namespace weft::stacks
