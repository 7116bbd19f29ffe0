// Only hardware counters take turns, so their lines are tested from made-up readings.
#include <fcntl.h>
#include <gtest/gtest.h>

#include "features/profile/totals.h"
#include "outputs/perfetto.h"
#include "trace/test_items.h"

namespace weft::profiling {
namespace {

Counter counter_reading(const std::string& event, uint64_t count, uint64_t running_ns) {
  return {.event = event,
          .generic_name = event,
          .is_duration = event == "task-clock",
          .count = count,
          .enabled_ns = 1000,
          .running_ns = running_ns,
          .elapsed_ns = 500};
}

TEST(Counters, AreScaledAndCompared) {
  const std::vector counters = {
      counter_reading("task-clock", 1000, 1000),  counter_reading("cycles", 750, 250),
      counter_reading("instructions", 3000, 500), counter_reading("branches", 800, 1000),
      counter_reading("branch-misses", 20, 1000), counter_reading("cache-misses", 0, 0)};
  std::string text;
  append_counter_text(text, counter_table(counters));
  for (const char* line :
       {"task-clock     2.00 CPUs\n", "3,000  cycles         3.00 GHz; scaled from 25.0% of the time\n",
        "6,000  instructions   2.00 per cycle; scaled from 50.0% of the time\n",
        "20  branch-misses  2.50% of branches\n", "not counted  cache-misses\n"}) {
    EXPECT_NE(text.find(line), std::string::npos) << text;
  }
}

TEST(Counters, AreScaledForPerfetto) {
  const trace::MemoryFile file;
  const auto writer = outputs::make_perfetto_writer([&] { return Descriptor::open(file.path(), O_WRONLY); });
  trace::Tables tables;
  add_table(tables.all, counter_table(std::array{counter_reading("cycles", 750, 250)}));
  ASSERT_TRUE(writer->accept(tables));
  ASSERT_TRUE(writer->finish());
  constexpr double kScaled = 3000;
  EXPECT_NE(file.content().find(as_text(bytes_of(kScaled))), std::string::npos);
}

}  // namespace
}  // namespace weft::profiling
