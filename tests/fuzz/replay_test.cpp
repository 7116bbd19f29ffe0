// Gives each target its seeds and the inputs that once broke it.
#include <gtest/gtest.h>

#include <cstdio>
#include <filesystem>

#include "base/descriptor.h"
#include "targets.h"

namespace weft::fuzz {
namespace {

void replay(const std::string& name, void (*target)(ByteView)) {
  size_t count = 0;
  for (const auto& file : std::filesystem::directory_iterator(WEFT_FUZZ_INPUTS "/" + name)) {
    // A target fails by aborting, so the last name is the culprit's.
    std::fprintf(stderr, "%s\n", file.path().c_str());
    const Result<std::string> content = read_file(file.path());
    ASSERT_TRUE(content);
    // A string has room behind its end, where ASan would not see a read.
    target(Bytes(content->begin(), content->end()));
    count++;
  }
  EXPECT_GT(count, 0U);
}

TEST(FuzzInputs, AgentBytecode) { replay("agent_bytecode", agent_bytecode); }
TEST(FuzzInputs, DwarfExpression) { replay("dwarf_expression", dwarf_expression); }
TEST(FuzzInputs, ErrorRecords) { replay("error_records", error_records); }
TEST(FuzzInputs, GdbPackets) { replay("gdb_packets", gdb_packets); }
TEST(FuzzInputs, ProbeText) { replay("probe_text", probe_text); }
TEST(FuzzInputs, RingContents) { replay("ring_contents", ring_contents); }
TEST(FuzzInputs, TraceFile) { replay("trace_file", trace_file); }

}  // namespace
}  // namespace weft::fuzz
