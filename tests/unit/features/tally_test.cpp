#include "features/calls/tally.h"

#include <gtest/gtest.h>

#include "features/calls/call_area.h"

namespace weft::calls {
namespace {

TEST(Tally, ForgedIdsCannotMakeItGrowWithoutEnd) {
  Tally tally;
  for (uint32_t caller = 0; caller < Tally::kMostArcs + 1000; caller++) tally.add(caller, 7, {.calls = 1});
  tally.add(5, 7, {.calls = 1});
  tally.add(5, UINT32_MAX, {.calls = 1});
  EXPECT_EQ(tally.arcs.size(), Tally::kMostArcs + 1);
  EXPECT_EQ(tally.arcs.at({5, 7}).calls, 2U);
  EXPECT_EQ(tally.arcs.at({layout::kCallerNotKept, 7}).calls, 1000U);
}

}  // namespace
}  // namespace weft::calls
