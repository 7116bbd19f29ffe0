#include "features/profile/sampled_code.h"

#include "trace/sample.h"

namespace weft::profiling {

void SampledCode::add(const process::MemoryMap& map) {
  if (!space_.add(map)) return;
  id_ = common_.next_id++;
  known_.clear();
  causes_.clear();
}

// No code lies in the first pages. When those are used up, a cause is only its first word.
uint64_t SampledCode::address_of_cause(const std::string& cause, kernel::SourceOutput& output) {
  constexpr size_t kMostCauses = 60'000;
  const bool has_room = causes_.size() < kMostCauses || causes_.contains(cause);
  const auto [entry, is_new] =
      causes_.try_emplace(has_room ? cause : cause.substr(0, cause.find(' ')), causes_.size() + 1);
  if (is_new)
    output.name({id_, RuntimeAddress(entry->second), {'[' + entry->first + ']'}, std::string(kWaitModule)});
  return entry->second;
}

SampledCode::KnownAddress SampledCode::look_up(RuntimeAddress address, int32_t pid,
                                               kernel::SourceOutput& output) {
  // Generated code can have any number of addresses.
  constexpr size_t kMostKnownAddresses = 1 << 20;
  if (const auto found = known_.find(address.value); found != known_.end()) return found->second;
  space_.open_file_at(address, common_.images, pid);
  auto [symbol, has_name] = space_.describe(address);
  KnownAddress known{has_name, space_.is_generated(address), space_.rule_at(address)};
  if (known.rule.base == symbols::UnwindRow::Base::signal_frame) {
    symbol.functions = {"[signal]"};
    known.has_name = true;
  }
  if (known_.size() == kMostKnownAddresses) known_.clear();
  if (space_.contains(address)) known_[address.value] = known;
  symbol.space = id_;
  symbol.address = address;
  output.name(symbol);
  return known;
}

StackEnd SampledCode::unwind(const RawSample& sample, int32_t pid, kernel::SourceOutput& output,
                             std::vector<uint64_t>& frames) {
  using End = stacks::Unwinder::End;
  stacks::Unwinder unwinder(sample.user_stack, sample.user->rsp, *sample.user);
  // Only the innermost address is certain enough to be kept when no code is mapped there.
  while (frames.empty() || space_.contains(unwinder.address())) {
    if (frames.size() >= trace::kMostSampleFrames) return StackEnd::too_deep;
    frames.push_back(unwinder.address().value);
    const KnownAddress known = look_up(unwinder.address(), pid, output);
    if (sample.is_32_bit) break;
    const std::optional<End> end = unwinder.step(known.rule);
    if (end == End::outermost && !known.is_generated) return StackEnd::outermost;
    if (end == End::unreadable && sample.user_stack.size() >= kStackCopySize) return StackEnd::too_deep;
    if (end) break;
  }
  return StackEnd::no_rule;
}

}  // namespace weft::profiling
