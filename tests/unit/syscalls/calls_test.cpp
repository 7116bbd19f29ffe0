#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "syscalls/call.h"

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

}  // namespace
}  // namespace weft::syscalls
