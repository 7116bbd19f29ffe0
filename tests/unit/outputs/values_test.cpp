#include "outputs/values.h"

#include <gtest/gtest.h>

#include <limits>

#include "outputs/escape.h"
#include "outputs/spelling.h"
#include "trace/test_items.h"

namespace weft::outputs {
namespace {

using namespace trace;

const TypeRef kInt = integer_type(4, true);

// "TEXT | JSON", and " | cut" if the JSON is marked as truncated.
std::string both(const Field& field, ByteView values, ValueStatus status = {}) {
  analysis::SymbolNames symbols;
  symbols.add({0, RuntimeAddress(0x1000), {"inner", "outer"}, "app"});
  const Bytes bytes = record(0, 1, values, status);
  std::string out;
  append_text_value(out, {field, bytes}, {symbols});
  JsonWriter json;
  const bool is_cut = write_json_value(json, {field, bytes}, {symbols});
  return out + " | " + json.take() + (is_cut ? " | cut" : "");
}

std::string json_string(std::string_view text) {
  JsonWriter json;
  json.value(text);
  return json.take();
}

std::string both(const TypeRef& type, const auto& value) {
  return both(plain_field("x", type), bytes_of(value));
}

TypeRef enumeration(std::vector<Enumerator> enumerators) {
  return make_type({.kind = TypeKind::enumeration, .size = 4, .enumerators = std::move(enumerators)});
}

TEST(Values, IntegersAreExact) {
  EXPECT_EQ(both(integer_type(2, true), int16_t{-3}), "-3 | -3");
  EXPECT_EQ(both(integer_type(8, false), UINT64_MAX), "18446744073709551615 | 18446744073709551615");
  EXPECT_EQ(both(integer_type(16, true), analysis::Uint128{1} << 127),
            "-170141183460469231731687303715884105728 | -170141183460469231731687303715884105728");
  EXPECT_EQ(both(char_type(), 'A'), "65 'A' | 65");
  EXPECT_EQ(both(char_type(), '\''), R"(39 '\'' | 39)");
  EXPECT_EQ(both(char_type(), '\xff'), R"(-1 '\377' | -1)");
  EXPECT_EQ(both(bool_type(), true), "true | true");
}

TEST(Values, Floats) {
  EXPECT_EQ(both(floating_type(4), 0.1F), "0.1 | 0.1");
  EXPECT_EQ(both(floating_type(8), 1e6), "1000000 | 1000000");
  EXPECT_EQ(both(floating_type(8), -2.5e300), "-2.5e+300 | -2.5e+300");
  EXPECT_EQ(both(floating_type(16), 1.25L), "1.25 | 1.25");
  EXPECT_EQ(both(floating_type(8), -std::numeric_limits<double>::infinity()), R"(-inf | "-inf")");
  EXPECT_EQ(both(floating_type(16), std::array<uint64_t, 2>{1, 0x4000}), R"(nan | "nan")");
}

TEST(Values, Enumerations) {
  const TypeRef plain = enumeration({{"minus", -1}, {"three", 3}});
  EXPECT_EQ(both(plain, -1), R"(minus | "minus")");
  EXPECT_EQ(both(plain, 4), "4 | 4");
  const TypeRef flags = enumeration({{"READ", 1}, {"WRITE", 2}});
  EXPECT_EQ(both(flags, 11), "(READ | WRITE | unknown: 0x8) | 11");
  EXPECT_EQ(both(flags, 0), "0 | 0");
}

TEST(Values, Addresses) {
  EXPECT_EQ(both(pointer_to(kInt), uint64_t{0}), R"(0x0 | "0x0")");
  EXPECT_EQ(both(pointer_to(kInt), uint64_t{0x1000}), R"(0x1000 <outer> | "0x1000")");
  EXPECT_EQ(both(code_address_type(), uint64_t{0x1000}), R"(inner | "inner")");
  EXPECT_EQ(both(code_address_type(), uint64_t{0x2000}), R"(0x2000 | "0x2000")");
}

TEST(Values, Structures) {
  const TypeRef type = structure(16, {{"Base", structure(4, {{"id", kInt}}), 0, 0, true},
                                      {"symbol", array_of(char_type(), 8), 32},
                                      {"", structure(4, {{"low", kInt, 0, 3}, {"high", kInt, 3, 7}}), 96}});
  EXPECT_EQ(both(plain_field("x", type), as_bytes({"\7\0\0\0ACME\0old\x2f\0\0\0", 16})),
            R"({<Base> = {id = 7}, symbol = "ACME", {low = -1, high = 5}} | )"
            R"({"Base":{"id":7},"symbol":"ACME","low":-1,"high":5})");
}

TEST(Values, LongRunsInArraysAreFolded) {
  EXPECT_EQ(both(array_of(kInt, 14), std::array<int, 14>{1, 1}),
            "{1, 1, 0 <repeats 12 times>} | [1,1,0,0,0,0,0,0,0,0,0,0,0,0]");
}

TEST(Values, PartsThatAreMissingSaySo) {
  const std::array<int, 2> values{1, 2};
  Field field = plain_field("x", structure(12, {{"a", kInt}, {"b", kInt, 32}, {"c", kInt, 64}}));
  field.slot.size = 8;
  field.optimised_out = {{0, 32}};
  EXPECT_EQ(both(field, bytes_of(values)),
            R"({a = <optimised out>, b = 2...} | {"a":null,"b":2,"c":null} | cut)");
  field = plain_field("x", array_of(kInt, uint64_t{1} << 60));
  field.slot.size = 8;
  EXPECT_EQ(both(field, bytes_of(values)), "{1, 2...} | [1,2] | cut");
  EXPECT_EQ(both(field, {}, ValueStatus::optimised_out), "<optimised out> | null");
}

TEST(Values, Strings) {
  const Field field{"s", pointer_to(char_type()), {Encoding::string, kFirstValue, 64, kStatusByte}};
  const ByteView values = as_bytes({"\x14\0\3\0a\"\n", 7});
  EXPECT_EQ(both(field, values), R"("a\"\n" | "a\"\n")");
  EXPECT_EQ(both(field, values, ValueStatus::truncated), R"("a\"\n"... | "a\"\n" | cut)");

  Field outer = plain_field("x", structure(8, {{"name", field.type}}));
  outer.inner_strings = {{0, {Encoding::string, 24, 64}}};
  EXPECT_EQ(both(outer, as_bytes({"\x10\0\0\0\0\0\0\0\x1c\0\2\0hi", 14})),
            R"({name = 0x10 "hi"} | {"name":"hi"})");
  outer.inner_strings[0].slot.status = ValueStatus::unreadable;
  EXPECT_EQ(both(outer, bytes_of(uint64_t{0})), R"({name = 0x0} | {"name":null})");
}

TEST(Values, StacksShowInlinedFrames) {
  const Field field{"$stack", void_type(), {Encoding::stack, kFirstValue, 64}};
  EXPECT_EQ(both(field, bytes_of(std::array<uint64_t, 3>{16 << 16 | 24, 0x1000, 0x2000})),
            "\n    #0  inner (inlined)\n    #1  outer\n    #2  0x2000 | [\"inner\",\"outer\",\"0x2000\"]");
}

TEST(Values, WhatLiesOutsideTheRecordIsUnreadable) {
  const Bytes values(8, 0xff);
  EXPECT_EQ(both({"x", kInt, {.offset = 22, .size = 4}}, values), "<unreadable> | null");
  EXPECT_EQ(both({"x", kInt, {.offset = 16, .size = 4, .status_offset = 24}}, values), "<unreadable> | null");
  EXPECT_EQ(both({"x", kInt, {.offset = 16, .size = 4, .status_offset = 16}}, values), "<unreadable> | null");
  EXPECT_EQ(both({"x", kInt, {Encoding::string, 16}}, values), "<unreadable> | null");
}

TEST(Values, ATypeWithEndlessPartsEnds) {
  TypeRef type = kInt;
  for (int level = 0; level < 60; level++) type = structure(4, {{"a", type}, {"b", type}});
  const std::string printed = both(type, 1);
  EXPECT_LT(printed.size(), 1U << 20);
  EXPECT_TRUE(printed.ends_with(" | cut"));
}

TEST(Spelling, DurationsHaveUnits) {
  std::string out;
  for (const int64_t nanoseconds : {0L, 999L, 1500L, 999'999L, -2'345'600L, 86'400'000'000'000L}) {
    append_duration(out, nanoseconds);
    out += ' ';
  }
  EXPECT_EQ(out, "0ns 999ns 1.5us 1ms -2.346ms 86400s ");
}

TEST(Escapes, NothingReachesATerminalAsACommand) {
  EXPECT_EQ(escape_for_terminal("\033[2J\r\n\x7f\\\"é日"), R"(\033[2J\r\n\177\"é日)");
  EXPECT_EQ(escape_for_terminal("\xc2\x9b \x9b \xe2\x80\xa8"), R"(\302\233 \233 \342\200\250)");
}

// The example of the Unicode standard, table 3-8; then an overlong form, a surrogate and a cut character.
TEST(Escapes, JsonReplacesEachBrokenSequenceOnce) {
  EXPECT_EQ(json_string("\x61\xf1\x80\x80\xe1\x80\xc2\x62\x80\x63\x80\xbf\x64"),
            R"("a\ufffd\ufffd\ufffdb\ufffdc\ufffd\ufffdd")");
  EXPECT_EQ(json_string("\xc0\xaf \xed\xa0\x80 \xe2\x82"), R"("\ufffd\ufffd \ufffd\ufffd\ufffd \ufffd")");
  EXPECT_EQ(json_string({"\0\033\\😀", 7}), R"("\u0000\u001b\\😀")");
}

}  // namespace
}  // namespace weft::outputs
