// The readers on slots made by hand. The code generator's tests read slots that real bodies have written.
#include <gtest/gtest.h>

#include <random>

#include "base/mapping.h"
#include "layout/slot_layout.h"

namespace weft::layout {
namespace {

constexpr SlotGeometry kGeometry{.ring_size = kMinRingSize, .keyed_tables = true};
constexpr uint16_t kRecordSize = 32;

struct Slot {
  // One open block of `count` records.
  void publish(uint32_t count) {
    for (uint32_t index = 0; index < count; index++) {
      memory.as<RecordHeader>(map.blocks + index * kRecordSize) = {index, 1, kRecordSize};
    }
    memory.as<BlockEntry>(map.block_log) = {map.blocks, 0};
    head.ring.head = map.blocks + count * kRecordSize;
    head.ring.begun = 1;
  }

  SlotMap map{kGeometry};
  Mapping memory = *Mapping::anonymous(map.size);
  SlotHead& head = memory.as<SlotHead>();
  RingReader reader{memory.bytes(), kGeometry, RuntimeAddress()};
  Bytes records;
};

TEST(SlotGeometry, HoldsEveryRingSize) {
  for (const uint64_t size : {kMinRingSize, 5 * kPageSize, kDefaultRingSize + kPageSize, kMaxRingSize}) {
    const SlotGeometry geometry{size, true, true};
    const SlotMap map(geometry);
    EXPECT_EQ((geometry.slot_size() | geometry.ring_offset()) % kPageSize, 0U);
    EXPECT_GE(map.block_size, kMaxRecordSize);
    EXPECT_GT(uint64_t{map.block_count} * map.block_size, size - map.block_size);
    EXPECT_LE(map.blocks + uint64_t{map.block_count_with_reserve} * map.block_size, geometry.slot_size());
    EXPECT_LT(geometry.slot_size(), uint64_t{INT32_MAX});
  }
}

TEST(TableSpace, HasRoomForThousandsOfTablesAndThenRefuses) {
  TableSpace tables;
  uint32_t schema = 1;
  for (; schema <= 8192; schema++) ASSERT_TRUE(tables.reserve(schema, false, schema % 4 == 0));
  while (const auto place = tables.reserve(schema++, false, true)) {
    ASSERT_LE(place->offset + row_size(true), sizeof(SlotHead));
  }
  EXPECT_EQ(tables.find(schema - 1), nullptr);
}

TEST(RingReader, StopsBetweenRecordsAtTheLimit) {
  Slot slot;
  slot.publish(10);
  EXPECT_TRUE(slot.reader.read(slot.records, 100).more_to_read);
  EXPECT_EQ(slot.records.size(), 4U * kRecordSize);
  EXPECT_TRUE(slot.reader.read(slot.records, SIZE_MAX).caught_up);
  EXPECT_EQ(slot.records.size(), 10U * kRecordSize);
}

TEST(RingReader, IsNotCaughtUpWhileARecordIsStampedButUnpublished) {
  Slot slot;
  slot.publish(2);
  slot.head.ring.head |= uint64_t{1} << 32;
  const RingReader::Progress progress = slot.reader.read(slot.records, SIZE_MAX);
  EXPECT_FALSE(progress.caught_up || progress.more_to_read || progress.corrupt);
  EXPECT_EQ(slot.records.size(), 2U * kRecordSize);
}

TEST(RingReader, KeepsWhatPrecedesABrokenRecordAndHoldsNobodyUp) {
  Slot slot;
  slot.publish(5);
  slot.memory.as<RecordHeader>(slot.map.blocks + 3 * kRecordSize).size = 0;
  EXPECT_TRUE(slot.reader.read(slot.records, SIZE_MAX).corrupt);
  EXPECT_EQ(slot.records.size(), 3U * kRecordSize);
  slot.head.ring.begun = slot.map.block_count;
  EXPECT_TRUE(ring_has_room(slot.memory.bytes(), kGeometry));
}

TEST(Readers, StayInsideAScribbledSlot) {
  TableSpace tables;
  tables.reserve(1, true, false);
  tables.reserve(2, true, true);
  for (uint64_t seed = 0; seed < 500; seed++) {
    std::mt19937_64 random(seed);
    Slot slot;
    slot.publish(20);
    slot.head.key_arena_used = 1000;
    slot.memory.as<RecordHeader>(slot.map.key_arena) = {0, 1 + static_cast<uint32_t>(seed % 2), 24};
    const std::array<size_t, 6> targets = {offsetof(SlotHead, ring.head),
                                           offsetof(SlotHead, ring.begun),
                                           offsetof(SlotHead, key_arena_used),
                                           slot.map.block_log,
                                           slot.map.blocks + 8,
                                           slot.map.key_arena + 8};
    for (int count = 0; count < 4; count++) {
      slot.memory.bytes()[targets[random() % targets.size()] + random() % 8] = static_cast<uint8_t>(random());
    }
    slot.memory.as<uint64_t>(slot.map.key_arena + 24) = 1;

    slot.reader.read(slot.records, SIZE_MAX);
    EXPECT_LE(slot.records.size(), 20U * kRecordSize);
    read_tables(slot.memory.bytes(), kGeometry, tables, [](const TableRow& row) {
      EXPECT_EQ(read_at<RecordHeader>(row.key, 0)->size, row.key.size());
    });
  }
}

}  // namespace
}  // namespace weft::layout
