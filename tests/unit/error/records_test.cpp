#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace {

// As a kernel's copy to a buffer whose later pages are not mapped.
const void* writable_until = nullptr;

int copy_or_fault(void* to, const void* from, size_t size) {
  if (writable_until != nullptr && static_cast<char*>(to) + size > writable_until) return 1;
  std::memcpy(to, from, size);
  return 0;
}

}  // namespace

#define WEFT_ERRORS_COPY copy_or_fault
#include <weft/error_words.h>

#include "error/catalogue.h"
#include "error/records.h"

namespace weft {
namespace {

constexpr weft_uuid kSource = WEFT_UUID(0x00112233, 0x4455, 0x6677, 0x8899, 0xaabbccddeeff);
constexpr size_t kHeader = 24;
// With a number named "n", and a text of three bytes named "text".
constexpr size_t kRecord = 36 + (6 + 1 + 8) + (6 + 4 + 3);

weft_errors produce(std::vector<uint8_t>& room, int records) {
  weft_errors errors{};
  weft_errors_start(&errors, room.data(), room.size());
  for (int number = 0; number < records; number++) {
    const weft_field fields[] = {weft_signed("n", number), weft_text("text", "abc")};
    weft_errors_add(&errors, &kSource, &kSource, fields, 2);
  }
  return errors;
}

struct Walk {
  std::vector<weft_record> records;
  bool is_damaged = false;
  weft_errors_header header{};
};

Walk walk(const uint8_t* bytes, size_t size) {
  Walk seen;
  weft_reader reader{};
  weft_reader_start(&reader, bytes, size);
  weft_record record{};
  for (weft_read found{}; (found = weft_reader_next(&reader, &record)) != WEFT_READ_END;) {
    seen.is_damaged |= found == WEFT_READ_DAMAGE;
    if (found == WEFT_READ_RECORD) seen.records.push_back(record);
  }
  seen.header = reader.header;
  return seen;
}

size_t whole_records_in(size_t size) {
  return std::min<size_t>((std::max(size, kHeader) - kHeader) / kRecord, 3);
}

TEST(ErrorRecords, UuidIsInTheOrderOfItsText) {
  EXPECT_EQ(text_of(kSource), "00112233-4455-6677-8899-aabbccddeeff");
}

TEST(ErrorRecords, EveryCapacityKeepsWholeRecordsAndTellsTheSizeNeeded) {
  constexpr size_t kNeeded = kHeader + 3 * kRecord;
  for (size_t capacity = 0; capacity <= kNeeded + 1; capacity++) {
    std::vector<uint8_t> room(capacity);
    const weft_errors errors = produce(room, 3);
    EXPECT_EQ(errors.state, capacity >= kNeeded ? WEFT_ERRORS_COMPLETE : WEFT_ERRORS_OUT_OF_SPACE);
    EXPECT_EQ(errors.needed, kNeeded);
    const Walk seen = walk(room.data(), errors.size);
    EXPECT_FALSE(seen.is_damaged);
    EXPECT_EQ(seen.records.size(), whole_records_in(capacity));
    if (capacity < kHeader) continue;
    EXPECT_EQ(seen.header.state, errors.state);
    EXPECT_EQ(seen.header.needed, kNeeded);
  }
}

TEST(ErrorRecords, AFaultAnywhereKeepsTheRecordsBeforeIt) {
  for (size_t writable = 0; writable < kHeader + 3 * kRecord; writable++) {
    std::vector<uint8_t> room(1024);
    writable_until = &room[writable];
    const weft_errors errors = produce(room, 3);
    writable_until = nullptr;
    EXPECT_EQ(errors.state, WEFT_ERRORS_FAULT);
    EXPECT_EQ(walk(room.data(), errors.size).records.size(), whole_records_in(writable));
  }
}

TEST(ErrorRecords, AMalformedFieldIsAFault) {
  const std::string long_name(256, 'x');
  for (const weft_field field :
       {weft_signed(nullptr, 1), weft_signed(long_name.c_str(), 1),
        weft_data("x", WEFT_FIELD_BYTES, nullptr, 1), weft_data("x", WEFT_FIELD_BYTES, "", SIZE_MAX)}) {
    std::vector<uint8_t> room(1024);
    weft_errors errors = produce(room, 1);
    EXPECT_EQ(weft_errors_add(&errors, &kSource, &kSource, &field, 1), WEFT_ERRORS_FAULT);
    EXPECT_EQ(walk(room.data(), errors.size).records.size(), 1U);
  }
}

TEST(ErrorRecords, ACutBufferShowsItsWholeRecords) {
  std::vector<uint8_t> room(kHeader + 3 * kRecord);
  produce(room, 3);
  for (size_t size = 1; size < room.size(); size++) {
    const std::vector<uint8_t> cut(room.data(), room.data() + size);
    const Walk seen = walk(cut.data(), size);
    EXPECT_TRUE(seen.is_damaged);
    EXPECT_EQ(seen.records.size(), whole_records_in(size));
  }
}

TEST(ErrorRecords, CorruptionSparesTheRecordsBeforeIt) {
  const weft_entry& entry = *find_in_catalogue("file.cannot_open");
  std::mt19937 random(8);
  for (int round = 0; round < 3000; round++) {
    std::vector<uint8_t> room(kHeader + 3 * kRecord);
    produce(room, 3);
    const size_t first = random() % room.size();
    for (int change = 0; change < 4; change++)
      room[first + random() % (room.size() - first)] = static_cast<uint8_t>(random());
    const Walk seen = walk(room.data(), room.size());
    ASSERT_GE(seen.records.size(), whole_records_in(first));
    for (const weft_record& record : seen.records) {
      EXPECT_LE(decode_record(record, "").fields.size(), record.fields_size / WEFT_FIELD_HEAD_SIZE);
      EXPECT_TRUE(words_of(entry, &record, "en", WEFT_WORDS_MEANING).starts_with("cannot open"));
    }
  }
}

TEST(ErrorRecords, WeftsOwnFieldsSurviveEncoding) {
  const Error original = error("file.cannot_open", {{"path", std::string(2000, 'p')},
                                                    {"errno", Errno{ENOENT}},
                                                    {"list", std::vector<std::string>{"a", "", "b"}},
                                                    {"number", -5}});
  const std::vector<uint8_t> bytes = encode_records({&original, 1});
  const Error decoded = decode_record(walk(bytes.data(), bytes.size()).records.at(0), original.name);
  EXPECT_EQ(message_of(decoded), "cannot open " + std::string(2000, 'p') +
                                     ": No such file or directory. Check the path and its permissions.");
  EXPECT_EQ(std::get<std::vector<std::string>>(*decoded.find("list")),
            (std::vector<std::string>{"a", "", "b"}));
  EXPECT_EQ(std::get<int64_t>(*decoded.find("number")), -5);
}

}  // namespace
}  // namespace weft
