#include "features/profile/unwinder.h"

#include "symbols/stack_walk.h"
#include "trace/sample.h"

namespace weft::profiling {
namespace {

// Moves to the caller, or says why not.
std::optional<StackEnd> step_from(const Place& place, symbols::StackWalk& walk, const RawSample& sample) {
  using End = symbols::StackWalk::End;
  // Generated code has no rules, and keeps frame pointers by custom.
  constexpr symbols::UnwindRow kFramePointer{
      .base = symbols::UnwindRow::Base::rbp, .offset = 16, .saved_rbp = -16};
  const bool is_generated = place.kind == Place::Kind::generated;
  const std::optional<End> end = walk.step(is_generated ? kFramePointer : place.row);
  if (!end) return std::nullopt;
  if (end == End::outermost && !is_generated) return StackEnd::outermost;
  const bool was_cut = end == End::past_the_copy && sample.user_stack.size() >= kStackCopySize;
  return was_cut ? StackEnd::too_deep : StackEnd::no_rule;
}

}  // namespace

StackEnd unwind(const RawSample& sample, AddressSpace& space, int32_t pid, kernel::SourceOutput& output,
                std::vector<uint64_t>& frames) {
  const UserRegisters& at = *sample.user;
  symbols::StackWalk walk(sample.user_stack, at.rsp, {at.rbx, at.rbp, at.rsp, at.rip});
  // Only the innermost address is certain enough to be kept when it leads nowhere.
  while (frames.empty() || space.has_code_at(walk.address())) {
    if (frames.size() >= trace::kMostSampleFrames) return StackEnd::too_deep;
    frames.push_back(walk.address());
    const Place place = space.place_at(walk.address(), pid, output);
    if (sample.is_32_bit) break;
    if (const std::optional<StackEnd> end = step_from(place, walk, sample)) return *end;
  }
  return StackEnd::no_rule;
}

}  // namespace weft::profiling
