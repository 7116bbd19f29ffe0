// The processor is made up: its description is in a folder like the kernel's.
#include "kernel/perf/core_kinds.h"

#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <tuple>

namespace weft::kernel {
namespace {

std::vector<CoreKind> kinds_in(std::initializer_list<std::array<const char*, 3>> units) {
  std::string folder = testing::TempDir() + "weft-devices-XXXXXX";
  EXPECT_NE(mkdtemp(folder.data()), nullptr);
  for (const auto& [name, type, cpus] : units) {
    const std::filesystem::path unit = std::filesystem::path(folder) / name;
    std::filesystem::create_directory(unit);
    std::ofstream(unit / "type") << type;
    std::ofstream(unit / "cpus") << cpus;
  }
  std::vector<CoreKind> kinds = read_core_kinds(folder);
  std::filesystem::remove_all(folder);
  return kinds;
}

TEST(CoreKinds, AnOrdinaryProcessorHasNone) {
  const std::vector<CoreKind> kinds = kinds_in({{"cpu", "4\n", ""}, {"software", "1\n", ""}});
  EXPECT_FALSE(is_counted_by_cores({.type = PERF_TYPE_HARDWARE}, kinds));
}

TEST(CoreKinds, EachGetsAnEventOfItsOwn) {
  const std::vector<CoreKind> kinds =
      kinds_in({{"cpu_atom", "10\n", "3,6-7\n"}, {"cpu_core", "4\n", "0-2\n"}, {"software", "1\n", ""}});
  ASSERT_EQ(kinds.size(), 2U);
  EXPECT_EQ(kinds[0].cpus, (std::set{0, 1, 2}));
  EXPECT_EQ(kinds[1].cpus, (std::set{3, 6, 7}));

  const perf_event_attr instructions{.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_INSTRUCTIONS};
  EXPECT_TRUE(is_counted_by_cores(instructions, kinds));
  EXPECT_EQ(event_for(kinds[0], instructions).value_or(perf_event_attr{}).config, 0x4'0000'0001U);
  EXPECT_EQ(event_for(kinds[1], instructions).value_or(perf_event_attr{}).config, 0xa'0000'0001U);
  EXPECT_FALSE(is_counted_by_cores({.type = PERF_TYPE_SOFTWARE}, kinds));
  EXPECT_TRUE(event_for(kinds[0], {.type = PERF_TYPE_RAW}));
  EXPECT_FALSE(event_for(kinds[1], {.type = PERF_TYPE_RAW}));
}

TEST(CoreKinds, TimeOnOneKindIsNoTurnThatTheOtherHasMissed) {
  const CounterReading sum =
      add_up_kinds(std::array<CounterReading, 2>{{{900, 1000, 300}, {700, 1000, 700}}});
  EXPECT_EQ(std::tuple(sum.count, sum.enabled_ns, sum.running_ns), std::tuple(1600U, 1000U, 1000U));
}

}  // namespace
}  // namespace weft::kernel
