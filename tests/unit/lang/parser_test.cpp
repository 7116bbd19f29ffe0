#include <gtest/gtest.h>

#include "error/catalogue.h"
#include "lang/limits.h"
#include "lang/probe.h"

namespace weft::lang {
namespace {

using Kind = Location::Kind;

Location location_of(const std::string& text) {
  const Result<Probe> probe = parse_probe(text + " if 1 { count }");
  if (!probe) return {.name = message_of(probe.error())};
  EXPECT_EQ(probe->location.text, text);
  return probe->location;
}

std::string refusal_of(const std::string& text) {
  const Result<Probe> probe = parse_probe(text);
  if (probe) return "accepted";
  EXPECT_NE(find_in_catalogue(probe.error().name), nullptr);
  const auto& at = std::get<Excerpt>(*probe.error().find("at"));
  return probe.error().name + " " + at.text.substr(at.offset, at.length);
}

std::string repeated(const std::string& text, size_t count) {
  std::string whole;
  while (count-- > 0) whole += text;
  return whole;
}

std::vector<std::string> texts_in_file(const std::string& content) {
  const Result<std::vector<Probe>> probes = parse_probe_file(content, "my probes");
  if (!probes) return {message_of(probes.error())};
  std::vector<std::string> texts;
  for (const Probe& probe : *probes) texts.push_back(probe.text);
  return texts;
}

TEST(Locations, FunctionNamesAreKeptWhole) {
  for (const char* name :
       {"main", "ns::Book::add", "*alloc", "*", "str?py", "*add", "max<int, a::b<c>>", "kernel::run",
        "(anonymous namespace)::f", "<T as a::Trait>::f", "A::operator<<", "A::operator!=", "A::operator()",
        "A::operator+", "A::operator->", "f.part.0", "größe"}) {
    const Location location = location_of(name);
    EXPECT_EQ(location.name, name);
    EXPECT_EQ(location.kind, Kind::function) << name;
    EXPECT_EQ(location.module, "") << name;
  }
}

TEST(Locations, HaveTheirParts) {
  EXPECT_EQ(location_of("libstdc++!f+0x10").module, "libstdc++");
  EXPECT_EQ(location_of("libstdc++!f+0x10").offset, 16);
  EXPECT_EQ(location_of("libc@malloc+10").offset, 10);
  EXPECT_EQ(location_of("/opt/node@18/a.so!f").module, "/opt/node@18/a.so");
  EXPECT_EQ(location_of("ns::f:return").kind, Kind::function_return);
  EXPECT_EQ(location_of("ns::f:return").name, "ns::f");
  EXPECT_EQ(location_of("src/a.c++:88").line, 88);
  EXPECT_EQ(location_of("\"my app\"!\"my dir/a.c\":3").module, "my app");
  EXPECT_EQ(location_of("\"my app\"!\"my dir/a.c\":3").name, "my dir/a.c");
  EXPECT_EQ(location_of("*0x401a2b").address, FileAddress(0x401a2b));
  EXPECT_EQ(location_of("app!*401a2b").address, FileAddress(0x401a2b));
  EXPECT_TRUE(location_of("\"operator*\"").quoted);
  EXPECT_EQ(location_of("libc!usdt:libc:memory_*").provider, "libc");
  EXPECT_EQ(location_of("tracepoint:sched:sched_switch").kind, Kind::tracepoint);
  EXPECT_EQ(location_of("kernel:vfs_read:return").kind, Kind::kernel);
  EXPECT_TRUE(location_of("kernel:vfs_read:return").at_return);
  EXPECT_EQ(parse_location(" a.c:1 ")->line, 1);
  EXPECT_FALSE(parse_location("a.c:1 b"));
}

TEST(Parser, PointsToWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "probe.no_location "},
      {"{ count }", "probe.no_location {"},
      {"f:retrun", "probe.bad_line retrun"},
      {"a.c:0", "probe.bad_line 0"},
      {"a.c:1:2", "probe.bad_location 2"},
      {"usdt:only", "probe.bad_location usdt:only"},
      {"libc!", "probe.bad_location "},
      {"f+x", "probe.bad_offset +x"},
      {"*0xg", "probe.bad_address *0xg"},
      {"f<int { count }", "probe.unclosed_bracket <"},
      {"f collect x", "probe.text_after_location collect"},
      {"f { count } g", "probe.text_after_end g"},
      {"f { count", "probe.ends_early "},
      {"f { colect x }", "probe.no_such_action colect"},
      {"f { collect a b }", "probe.syntax b"},
      {"f { collect a, }", "probe.expected_value }"},
      {"f if a = 1", "probe.side_effect ="},
      {"f if a++", "probe.side_effect ++"},
      {"f if strlen(a)", "probe.call strlen"},
      {"f if a->1", "probe.expected_member 1"},
      {"f if a # b", "probe.stray_character #"},
      {"f if a == \"b", "probe.unclosed_quote \"b"},
      {"f if a == 'ab'", "probe.bad_character_literal 'ab'"},
      {"f if a == \"\\q\"", "probe.bad_escape \"\\q\""},
      {"f if 08", "probe.bad_number 08"},
      {"f if 5min", "probe.bad_number 5min"},
      {"f if 18446744073709551616", "probe.number_out_of_range 18446744073709551616"},
      {"f if 1e10s", "probe.number_out_of_range 1e10s"},
      {"f if a == \u201cb\u201d", "probe.curly_quote \u201c"},
      {"f\u00a0if a", "probe.odd_space \u00a0"},
      {"f if a \u2013 1", "probe.odd_dash \u2013"},
      {"f if a == \"\u201c\u00a0\"", "accepted"},
      {"f\x1b", "probe.control_character \x1b"},
      {"f { set a = 1 }", "probe.set_needs_variable a"},
      {"f { set $tid = 1 }", "probe.set_builtin $tid"},
      {"f if $retval", "probe.only_at_return $retval"},
      {"f:return { collect $locals }", "probe.not_at_return $locals"},
      {"f{sum(count)by by;;};", "accepted"}};
  for (const auto& [text, refusal] : cases) EXPECT_EQ(refusal_of(text), refusal) << text;
}

TEST(Parser, RefusesWhatIsPastItsLimits) {
  EXPECT_EQ(refusal_of("f if " + repeated("(", kMaxNesting) + "1" + repeated(")", kMaxNesting)), "accepted");
  for (const char* opening : {"(", "!", "a[", "(int)", "1?1:", "str(", "sizeof "})
    EXPECT_TRUE(refusal_of("f if " + repeated(opening, 1000)).starts_with("probe.nested_too_deeply"))
        << opening;
  for (const char* link : {"+a", "->a", "[0]", "||a"})
    EXPECT_TRUE(refusal_of("f if a" + repeated(link, 2000)).starts_with("probe.chain_too_long")) << link;
  EXPECT_EQ(refusal_of("f if " + repeated("1", kMaxProbeLength)), "probe.too_long f");
  EXPECT_EQ(refusal_of("f { collect a" + repeated(",a", kMaxValues - 1) + "; collect b }"),
            "probe.too_many_values b");
  EXPECT_EQ(refusal_of("f {" + repeated("count;", kMaxActions) + "stop}"), "probe.too_many_actions stop");
  EXPECT_EQ(texts_in_file(repeated("f\n", kMaxProbes)).size(), kMaxProbes);
  EXPECT_EQ(parse_probe_file(repeated("f\n", kMaxProbes + 1), "p").error().name, "probe.too_many_probes");
}

TEST(Parser, SaysWhatAProbeNeeds) {
  const auto needs = [](const char* text) {
    const ProbeNeeds found = parse_probe(text)->needs;
    return std::vector{found.events, found.keyed_tables, found.stacks, found.symbols};
  };
  EXPECT_EQ(needs("f {}"), (std::vector{true, false, false, false}));
  EXPECT_EQ(needs("f { count; stop }"), (std::vector{false, false, false, false}));
  EXPECT_EQ(needs("f { count by $caller }"), (std::vector{false, true, false, true}));
  EXPECT_EQ(needs("f { collect $stack }"), (std::vector{true, false, true, true}));
}

TEST(ProbeFiles, ReadTheSameHoweverTheyAreSaved) {
  const std::vector<std::string> lines = {"# it's a \"comment\" {",
                                          "",
                                          "f  # the first",
                                          "g if s == \"#}\" {",
                                          "  collect a, # why",
                                          "    '#';",
                                          "};",
                                          "h",
                                          "  if 1'000 # more",
                                          "{ count } i;"};
  const std::vector<std::string> expected = {"f", "g if s == \"#}\" { collect a, '#'; }",
                                             "h if 1'000 { count }", "i;"};
  for (const char* line_end : {"\n", "\r\n", "\r", " \t\n\n"}) {
    std::string content;
    for (const std::string& line : lines) content += (content.empty() ? "" : line_end) + line;
    EXPECT_EQ(texts_in_file(content), expected);
    EXPECT_EQ(texts_in_file("\ufeff" + content + line_end), expected);
  }
}

TEST(ProbeFiles, ErrorsNameTheLine) {
  const Error failure = parse_probe_file("f\r\n\r\ng {\r\n  collect a b\r\n}", "my probes").error();
  EXPECT_TRUE(message_of(failure).ends_with("See my probes, line 4.")) << message_of(failure);
  EXPECT_EQ(std::get<Excerpt>(*failure.find("at")).text, "  collect a b");
  EXPECT_EQ(std::get<Excerpt>(*failure.find("at")).offset, 12);
  EXPECT_EQ(parse_probe_file(std::string("\xff\xfeg\0", 4), "p").error().name, "probe.file_not_utf8");
  EXPECT_EQ(parse_probe_file("# nothing\n", "p").error().name, "probe.file_empty");
}

}  // namespace
}  // namespace weft::lang
