#include "recording/clock_check.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace weft::recording {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;

class SummaryKeeper final : public trace::Sink {
 public:
  explicit SummaryKeeper(trace::Summary& summary) : summary_(summary) {}

  Result<void> accept(const trace::Item& item) override {
    if (const auto* summary = std::get_if<trace::Summary>(&item)) summary_ = *summary;
    return {};
  }
  Result<void> finish() override { return {}; }

 private:
  trace::Summary& summary_;
};

bool says_it_went_back(std::initializer_list<ClockSample> samples) {
  trace::Summary summary;
  const auto check = with_clock_check(std::make_unique<SummaryKeeper>(summary));
  for (const ClockSample sample : samples) EXPECT_TRUE(check->accept(trace::Watermark{0, sample}));
  EXPECT_TRUE(check->accept(trace::Summary{.end = *std::prev(samples.end())}));
  return std::ranges::count(summary.notices, "clock.went_back", &Error::name) == 1;
}

TEST(ClockCheck, NoticesACounterThatGoesBackWhileTimeGoesOn) {
  constexpr ClockSample kEarly{100 * kMillisecond, 50 * kMillisecond};
  constexpr ClockSample kLate{200 * kMillisecond, 100 * kMillisecond};
  EXPECT_FALSE(says_it_went_back({kEarly, kLate}));
  EXPECT_FALSE(says_it_went_back({kLate, kEarly}));
  EXPECT_TRUE(says_it_went_back({kEarly, {5, 60 * kMillisecond}, kLate}));
}

}  // namespace
}  // namespace weft::recording
