#include "recording/code_space.h"

#include <gtest/gtest.h>

namespace weft::recording {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kGiB = 1 << 30;

process::MemoryMap map(uint64_t begin, uint64_t end, std::string path = "") {
  return {.range = {RuntimeAddress(begin), RuntimeAddress(end)}, .path = std::move(path)};
}

const process::MemoryMap kStack = map(0x7ffc'0000'0000, 0x7ffc'0002'0000, "[stack]");

TEST(FreeRange, GoesJustBelowAnExecutableAndLeavesItsHeapRoomToGrow) {
  const std::vector maps = {map(0x5555'0000'0000, 0x5555'0010'0000), kStack};
  EXPECT_EQ(find_free_range(maps, kMiB, maps[0].range), RuntimeAddress(0x5555'0000'0000 - kPageSize - kMiB));
}

TEST(FreeRange, KeepsClearOfNullPlusAnOffset) {
  const std::vector maps = {map(4 * kMiB, 5 * kMiB), kStack};
  const std::optional<RuntimeAddress> start = find_free_range(maps, 3 * kMiB, maps[0].range);
  ASSERT_TRUE(start);
  EXPECT_GT(start->value, kGiB);
  EXPECT_LT(start->value + 3 * kMiB - 4 * kMiB, 2 * kGiB);
}

TEST(FreeRange, GoesAboveLibrariesWhereTheKernelMapsNothing) {
  const std::vector maps = {map(0x7ff0'0000'0000, 0x7ff0'0020'0000), kStack};
  EXPECT_EQ(find_free_range(maps, kMiB, maps[0].range), RuntimeAddress(0x7ff0'0020'0000 + kPageSize));
}

TEST(FreeRange, FindsNoneNearAReservedNeighbourhood) {
  const std::vector maps = {map(kPageSize, 4 * kMiB), map(4 * kMiB, 5 * kMiB), map(5 * kMiB, 3 * kGiB),
                            kStack};
  EXPECT_EQ(find_free_range(maps, kMiB, maps[1].range), std::nullopt);
  EXPECT_NE(find_free_range(maps, kMiB, std::nullopt), std::nullopt);
}

}  // namespace
}  // namespace weft::recording
