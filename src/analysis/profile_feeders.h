// Turns the items of a trace into a StackProfile. Each command whose results have stacks has a feeder.
#pragma once

#include <memory>

#include "analysis/stack_profile.h"

namespace weft::analysis {

class ProfileFeeder {
 public:
  virtual ~ProfileFeeder() = default;
  // It sees every item, and passes over those of other commands. The builder has all symbols so far.
  virtual void take(const trace::Item& item, StackProfileBuilder& builder) = 0;
  virtual void finish(StackProfileBuilder& /*builder*/) {}
};

// The samples of `weft profile`: measure kSampleCount, and the event's own as kSampleAmount.
std::unique_ptr<ProfileFeeder> make_sample_feeder();
constexpr size_t kSampleCount = 0;
constexpr size_t kSampleAmount = 1;
// The events and the aggregations of `weft trace` that have `$stack`.
std::unique_ptr<ProfileFeeder> make_probe_stack_feeder();
// The waits and holds of `weft locks`.
std::unique_ptr<ProfileFeeder> make_lock_feeder();
// The arcs of `weft calls`: their counts, and self time as the main measure.
std::unique_ptr<ProfileFeeder> make_call_feeder();

// Runs all feeders.
class ProfileReader final : public trace::Sink {
 public:
  ProfileReader();
  Result<void> accept(const trace::Item& item) override;
  Result<void> finish() override;

  StackProfile& profile() { return builder_.profile(); }

 private:
  StackProfileBuilder builder_;
  std::vector<std::unique_ptr<ProfileFeeder>> feeders_;
  uint64_t start_ns_ = 0;
};

}  // namespace weft::analysis
