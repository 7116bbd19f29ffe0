#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include "outputs/syscall_lines.h"

namespace weft::syscalls {
namespace {

TEST(Table, HasEveryCallOfTheSystemHeader) {
  std::ifstream header("/usr/include/x86_64-linux-gnu/asm/unistd_64.h");
  if (!header) GTEST_SKIP() << "the kernel's header is not where Debian has it";
  size_t count = 0;
  for (std::string line; std::getline(header, line);) {
    std::istringstream words(line);
    std::string directive;
    std::string name;
    uint32_t number = 0;
    if (!(words >> directive >> name >> number) || !name.starts_with("__NR_")) continue;
    EXPECT_EQ("__NR_" + Call{.number = number}.name(), name);
    count++;
  }
  EXPECT_GT(count, 300U);
}

TEST(Record, ContentsThatFindNoRoomAreCut) {
  const std::string path(3000, 'x');
  Call call{.number = 82};
  call.contents[0] = call.contents[1] = {trace::ValueStatus::present, path};
  Bytes record;
  append_record(record, call, 1, 1);
  EXPECT_EQ(record.size(), kMaxRecordSize);
  const Call read = read_record(record).value();
  EXPECT_EQ(read.contents[0].bytes, path);
  EXPECT_FALSE(read.contents[0].is_truncated());
  EXPECT_TRUE(read.contents[1].is_truncated());
}

TEST(Lines, AnyCallIsOneLineWithoutControlCharacters) {
  std::mt19937_64 random(1);
  std::string noise(300, '\0');
  for (const outputs::Format format : {outputs::Format::text, outputs::Format::json}) {
    outputs::SyscallLines lines(format, false);
    for (uint32_t round = 0; round < 5000; round++) {
      for (char& byte : noise) byte = static_cast<char>(random() % 4 == 0 ? random() % 12 : random());
      Call call{.number = round % 500, .result = static_cast<int64_t>(random()) >> random() % 64};
      for (uint64_t& argument : call.arguments) argument = random() >> random() % 64;
      for (Content& content : call.contents) {
        content = {static_cast<trace::ValueStatus>(random() % 3),
                   std::string_view(noise).substr(0, random() % noise.size())};
      }
      Bytes record;
      append_record(record, call, 1, 1);
      if (round % 7 == 0) record.resize(std::max<size_t>(record.size() / 2, call_schema().fixed_size));
      std::string out;
      lines.append_call(out, {}, {.record = record});
      const bool has_titles = round == 0 && format == outputs::Format::text;
      ASSERT_EQ(std::ranges::count_if(out, [](unsigned char byte) { return byte < ' '; }), has_titles ? 2 : 1)
          << out;
    }
  }
}

}  // namespace
}  // namespace weft::syscalls
