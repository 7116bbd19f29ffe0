#include "recipes/profile/unwinder.h"

#include <sys/ucontext.h>

#include "trace/sample.h"

namespace weft::recipes::profiling {
namespace {

class StackWalk {
 public:
  explicit StackWalk(const RawSample& sample)
      : copy_(sample.user_stack), copy_start_(sample.user->rsp), registers_(*sample.user) {}

  [[nodiscard]] uint64_t address() const { return registers_.rip - (is_at_return_ ? 1 : 0); }

  // Moves to the caller, or says why not.
  std::optional<StackEnd> step(const Place& place) {
    // Generated code has no rules, and keeps frame pointers by custom.
    constexpr symbols::UnwindRow kFramePointer{.base = Base::rbp, .offset = 16, .saved_rbp = -16};
    const symbols::UnwindRow& row = place.kind == Place::Kind::generated ? kFramePointer : place.row;
    if (row.base == Base::outermost) return StackEnd::outermost;
    if (row.base == Base::unknown) return StackEnd::no_rule;
    const uint64_t callee_rsp = registers_.rsp;
    is_at_return_ = row.base != Base::signal_frame;
    registers_ = is_at_return_ ? caller_by(row) : interrupted_frame();
    if (failure_) return failure_;
    if (is_at_return_ && registers_.rsp <= callee_rsp) return StackEnd::no_rule;
    if (registers_.rip != 0) return std::nullopt;
    return place.kind == Place::Kind::generated ? StackEnd::no_rule : StackEnd::outermost;
  }

 private:
  using Base = symbols::UnwindRow::Base;

  uint64_t load(uint64_t address) {
    constexpr uint64_t kLargestStack = 1 << 23;
    const uint64_t offset = address - copy_start_;
    const std::optional<uint64_t> word = read_at<uint64_t>(copy_, offset);
    if (!word && !failure_)
      failure_ =
          copy_.size() >= kStackCopySize && offset < kLargestStack ? StackEnd::too_deep : StackEnd::no_rule;
    return word.value_or(0);
  }

  // In an epilogue the rule still names the slot of a register that has been popped from it.
  uint64_t restored(uint64_t current, uint64_t frame, int16_t saved_at) {
    const uint64_t slot = frame + static_cast<uint64_t>(int64_t{saved_at});
    return saved_at == 0 || slot < copy_start_ ? current : load(slot);
  }

  uint64_t frame_address(const symbols::UnwindRow& row) {
    const auto offset = static_cast<uint64_t>(int64_t{row.offset});
    switch (row.base) {
      case Base::rbp:
        return registers_.rbp + offset;
      case Base::rbx:
        return registers_.rbx + offset;
      case Base::rbp_indirect:
        return load(registers_.rbp + offset);
      case Base::plt:
        return registers_.rsp + (registers_.rip % 16 >= 11 ? 16 : 8);
      default:
        return registers_.rsp + offset;
    }
  }

  UserRegisters caller_by(const symbols::UnwindRow& row) {
    const uint64_t frame = frame_address(row);
    return {.rbx = restored(registers_.rbx, frame, row.saved_rbx),
            .rbp = row.base == Base::rbp_indirect ? load(registers_.rbp)
                                                  : restored(registers_.rbp, frame, row.saved_rbp),
            .rsp = frame,
            .rip = load(frame - sizeof(uint64_t))};
  }

  UserRegisters interrupted_frame() {
    const auto saved = [&](size_t index) {
      return load(registers_.rsp + offsetof(ucontext_t, uc_mcontext.gregs) + index * sizeof(greg_t));
    };
    return {saved(REG_RBX), saved(REG_RBP), saved(REG_RSP), saved(REG_RIP)};
  }

  ByteView copy_;
  uint64_t copy_start_;
  UserRegisters registers_;
  bool is_at_return_ = false;
  std::optional<StackEnd> failure_;
};

}  // namespace

StackEnd unwind(const RawSample& sample, AddressSpace& space, int32_t pid, kernel::SourceOutput& output,
                std::vector<uint64_t>& frames) {
  StackWalk walk(sample);
  // Only the innermost address is certain enough to be kept when it leads nowhere.
  while (frames.empty() || space.has_code_at(walk.address())) {
    if (frames.size() >= trace::kMostSampleFrames) return StackEnd::too_deep;
    frames.push_back(walk.address());
    const Place place = space.place_at(walk.address(), pid, output);
    if (sample.is_32_bit) break;
    if (const std::optional<StackEnd> end = walk.step(place)) return *end;
  }
  return StackEnd::no_rule;
}

}  // namespace weft::recipes::profiling
