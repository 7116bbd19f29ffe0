#include "recording/collector/thread_merger.h"

#include <gtest/gtest.h>

#include "trace/records.h"

namespace weft::recording {
namespace {

constexpr uint32_t kSize = 16;
constexpr uint32_t kSlot = layout::slot_tag(0x7000'0000);
constexpr uint32_t kBlock = 0x8000;
constexpr ThreadMerger::ThreadId kThread{1, 1};

// A record's schema stands for its name.
using Timeline = std::vector<std::pair<char, uint64_t>>;

class ThreadMergerTest : public testing::Test {
 protected:
  static Bytes record(char name, uint64_t ticks) {
    Bytes bytes;
    append(bytes, bytes_of(RecordHeader{ticks, static_cast<uint32_t>(name), kSize}));
    bytes.resize(kSize);
    return bytes;
  }

  void user(char name, uint64_t ticks, layout::RingPlace place) {
    merger_.add_user(kThread, 0, record(name, ticks), place);
  }

  void kernel(char name, uint64_t ticks, layout::RingStamp stamp = {}) {
    merger_.add_kernel(kThread, 0, record(name, 0), ticks, stamp);
  }

  Timeline take(uint64_t until = UINT64_MAX) {
    Timeline taken;
    for (const ThreadMerger::Batch& batch : merger_.take_until(until)) {
      for (size_t offset = 0; offset < batch.records.size(); offset += kSize) {
        const trace::RecordFrame frame = trace::frame_of(ByteView(batch.records).subspan(offset));
        taken.emplace_back(static_cast<char>(frame.schema), frame.ticks);
      }
    }
    return taken;
  }

  void two_user_records() {
    user('A', 100, {kSlot, 0, kBlock, kBlock});
    user('B', 200, {kSlot, 0, kBlock, kBlock + kSize});
  }

  static constexpr layout::RingStamp kBetween{.slot = kSlot, .head = kBlock + kSize, .begun = 1};

  ThreadMerger merger_;
};

TEST_F(ThreadMergerTest, TheStampDecidesAndTimesFollow) {
  two_user_records();
  kernel('x', 90, kBetween);
  kernel('y', 210, kBetween);
  EXPECT_EQ(take(), (Timeline{{'A', 100}, {'x', 100}, {'y', 200}, {'B', 200}}));
  EXPECT_EQ(merger_.held_bytes(), 0U);
}

TEST_F(ThreadMergerTest, AnEventWithoutAStampStaysBeforeOneThatHasIt) {
  two_user_records();
  kernel('w', 205);
  kernel('x', 210, kBetween);
  kernel('y', 220);
  EXPECT_EQ(take(), (Timeline{{'A', 100}, {'w', 200}, {'x', 200}, {'B', 200}, {'y', 220}}));
}

TEST_F(ThreadMergerTest, TheNextBlockMayBeLowerInMemory) {
  user('A', 100, {kSlot, 4, kBlock, kBlock});
  user('B', 200, {kSlot, 5, kBlock / 2, kBlock / 2});
  kernel('x', 90, {.slot = kSlot, .head = kBlock / 2, .begun = 5});
  kernel('y', 210, {.slot = kSlot, .head = kBlock / 2, .begun = 6});
  EXPECT_EQ(take(), (Timeline{{'A', 100}, {'x', 100}, {'y', 200}, {'B', 200}}));
}

TEST_F(ThreadMergerTest, APreemptionInsideARecordKeepsItsLength) {
  two_user_records();
  layout::RingStamp inside = kBetween;
  inside.is_writing = 1;
  kernel('x', 210, inside);
  kernel('y', 9000, inside);
  EXPECT_EQ(take(), (Timeline{{'A', 100}, {'B', 200}, {'x', 210}, {'y', 9000}}));
}

TEST_F(ThreadMergerTest, NothingGoesBehindAWatermark) {
  two_user_records();
  EXPECT_EQ(take(150), (Timeline{{'A', 100}}));
  kernel('x', 140, kBetween);
  EXPECT_EQ(take(), (Timeline{{'x', 150}, {'B', 200}}));
}

}  // namespace
}  // namespace weft::recording
