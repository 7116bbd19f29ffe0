// The readers on slots made by hand. The code generator's tests read slots that real bodies have written.
#include <gtest/gtest.h>

#include <random>

#include "base/mapping.h"
#include "layout/slot_layout.h"

namespace weft::layout {
namespace {

constexpr SlotGeometry kGeometry{
    .ring_size = kMinRingSize, .keyed_tables = true, .slot_room = 1 << 20, .pool_capacity = 1 << 20};
constexpr uint16_t kRecordSize = 32;

struct HandMadeSlot {
  // One open block of `count` records.
  void publish(uint32_t count) {
    for (uint32_t index = 0; index < count; index++) {
      memory.as<RecordHeader>(map.own_blocks + index * kRecordSize) = {index, 1, kRecordSize};
    }
    memory.as<BlockEntry>(map.block_log) = {map.own_blocks, 0};
    head.ring.head = map.own_blocks + count * kRecordSize;
    head.ring.begun = 1;
  }

  SlotMap map{kGeometry};
  Mapping memory = *Mapping::anonymous(map.size);
  SlotHead& head = memory.as<SlotHead>();
  Mapping pool = *Mapping::anonymous(kGeometry.pool_capacity);
  Slot view{memory.bytes(), Pool(pool.bytes()), kGeometry, 0};
  RingReader reader{view, kGeometry, RuntimeAddress()};
  Bytes records;
};

TEST(SlotGeometry, HoldsEveryRingSize) {
  for (const uint64_t size : {kMinRingSize, 5 * kPageSize, kDefaultRingSize + kPageSize, kMaxRingSize}) {
    const SlotGeometry geometry{size, true, true};
    const SlotMap map(geometry);
    EXPECT_EQ(geometry.slot_size() % kPageSize, 0U);
    EXPECT_GE(map.block_size, kMaxRecordSize);
    EXPECT_GT(uint64_t{map.block_count} * map.block_size, size - map.block_size);
    EXPECT_LE(map.own_blocks + kOwnBlocks * kOwnBlockSize, geometry.slot_size());
    EXPECT_LE(geometry.slot_size(), (56 << 10) + size / 2048);
  }
}

TEST(TableSpace, HasRoomForThousandsOfTablesAndThenRefuses) {
  TableSpace tables;
  uint32_t schema = 1;
  for (; schema <= 8192; schema++)
    ASSERT_TRUE(tables.reserve(schema, false, schema % 4 == 0 ? RowKind::histogram : RowKind::total));
  while (const auto place = tables.reserve(schema++, false, RowKind::histogram)) {
    ASSERT_LE(place->offset + sizeof(HistogramRow), kTotalsSize);
    ASSERT_LE(place->offset % kPageSize + sizeof(HistogramRow), kPageSize);
  }
  EXPECT_EQ(tables.find(schema - 1), nullptr);
}

TEST(Pool, ShrinksOnlyOverFreePagesAndTakesBackOnlyAnOwnersOwn) {
  const Mapping memory = *Mapping::anonymous(16 * kPageSize);
  const Pool pool(memory.bytes());
  pool.extend(0, 16);
  EXPECT_EQ(pool.take(1, 4), 1U);
  EXPECT_EQ(pool.take(2, 2), 5U);
  EXPECT_EQ(pool.take(1, 10), std::nullopt);
  pool.give_back(1, 0, 16);
  EXPECT_EQ(pool.shrink(16, 0), 7U);
  EXPECT_EQ(pool.take(3, 5), std::nullopt);
  pool.extend(7, 12);
  EXPECT_EQ(pool.take(3, 5), 7U);
  EXPECT_EQ(memory.as<PoolHead>().free_pages, 4);
}

TEST(RingReader, StopsBetweenRecordsAtTheLimit) {
  HandMadeSlot slot;
  slot.publish(10);
  EXPECT_TRUE(slot.reader.read(slot.records, 100).more_to_read);
  EXPECT_EQ(slot.records.size(), 4U * kRecordSize);
  EXPECT_TRUE(slot.reader.read(slot.records, SIZE_MAX).caught_up);
  EXPECT_EQ(slot.records.size(), 10U * kRecordSize);
}

TEST(RingReader, IsNotCaughtUpWhileARecordIsStampedButUnpublished) {
  HandMadeSlot slot;
  slot.publish(2);
  slot.head.ring.head |= uint64_t{1} << 32;
  const RingReader::Progress progress = slot.reader.read(slot.records, SIZE_MAX);
  EXPECT_FALSE(progress.caught_up || progress.more_to_read || progress.corrupt);
  EXPECT_EQ(slot.records.size(), 2U * kRecordSize);
}

TEST(RingReader, KeepsWhatPrecedesABrokenRecordAndHoldsNobodyUp) {
  HandMadeSlot slot;
  slot.publish(5);
  slot.memory.as<RecordHeader>(slot.map.own_blocks + 3 * kRecordSize).size = 0;
  EXPECT_TRUE(slot.reader.read(slot.records, SIZE_MAX).corrupt);
  EXPECT_EQ(slot.records.size(), 3U * kRecordSize);
  slot.head.ring.begun = slot.map.block_count;
  EXPECT_TRUE(ring_has_room(slot.memory.bytes(), kGeometry));
}

TEST(Readers, StayInsideAScribbledSlot) {
  TableSpace tables;
  tables.reserve(1, true, RowKind::total);
  tables.reserve(2, true, RowKind::histogram);
  for (uint64_t seed = 0; seed < 500; seed++) {
    std::mt19937_64 random(seed);
    HandMadeSlot slot;
    slot.publish(20);
    constexpr auto kChunk = static_cast<uint32_t>(kGeometry.slot_room + kPageSize);
    constexpr uint32_t kKey = kChunk + sizeof(Chunk);
    slot.head.key_arena.first = kChunk;
    *slot.view.find<Chunk>(kChunk) = {kChunk, kKey + 1000, kChunk + kPageSize};
    *slot.view.find<RecordHeader>(kKey) = {0, 1 + static_cast<uint32_t>(seed % 2), 24};
    const std::array<size_t, 7> targets = {offsetof(SlotHead, ring.head),
                                           offsetof(SlotHead, ring.begun),
                                           offsetof(SlotHead, key_arena),
                                           kChunk,
                                           slot.map.block_log,
                                           slot.map.own_blocks + 8,
                                           kKey + 8};
    for (int count = 0; count < 4; count++) {
      slot.view.at(targets[random() % targets.size()], 8)[random() % 8] = static_cast<uint8_t>(random());
    }
    *slot.view.find<uint64_t>(kKey + 24) = 1;

    slot.reader.read(slot.records, SIZE_MAX);
    EXPECT_LE(slot.records.size(), 20U * kRecordSize);
    read_tables(copy_tables(slot.view, tables.extent()), tables, [](const TableRow& row) {
      EXPECT_EQ(read_at<RecordHeader>(row.key, 0)->size, row.key.size());
    });
  }
}

}  // namespace
}  // namespace weft::layout
