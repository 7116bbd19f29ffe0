// Functions, lines and types, against GDB, nm and addr2line.
#include "symbols/function_names.h"
#include "workshop.h"

namespace weft::symbols {
namespace {

std::set<uint64_t> gdb_breakpoints(const Workshop& shop, const std::string& location) {
  return shop.addresses(fmt::format(
      "gdb -nx -batch -ex 'break {}' -ex 'info breakpoints' program | grep -oE '0x[0-9a-f]{{16}}'",
      location));
}

struct Build {
  const char* name;
  const char* compiler;
  const char* afterwards = "true";
};

constexpr const char* kSeparate =
    "objcopy --only-keep-debug --compress-debug-sections program program.debug;"
    "objcopy --strip-all --add-gnu-debuglink=program.debug program";

class EachBuild : public testing::TestWithParam<Build> {};

INSTANTIATE_TEST_SUITE_P(
    Dwarf, EachBuild,
    testing::Values(Build{"gcc", "gcc -O2 -g"}, Build{"gcc_unoptimised", "gcc -g"},
                    Build{"gcc_version4", "gcc -O2 -gdwarf-4"}, Build{"gcc_lto", "gcc -O2 -g -flto"},
                    Build{"gcc_split", "gcc -O2 -g -gsplit-dwarf"},
                    Build{"gcc_split4", "gcc -O2 -gdwarf-4 -gsplit-dwarf"},
                    Build{"gcc_mold", "gcc -O2 -g -gz -fuse-ld=mold"},
                    Build{"debuglink", "gcc -O2 -g", kSeparate},
                    Build{"dwz", "gcc -O2 -g", "cp program twin; dwz -m shared.debug program twin"},
                    Build{"clang", CLANG " -O2 -g"}, Build{"clang_split", CLANG " -O2 -g -gsplit-dwarf"},
                    Build{"clang_lld",
                          CLANG " -O2 -gdwarf-4 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections"}),
    [](const auto& build) { return build.param.name; });

TEST_P(EachBuild, FindsLinesInlinedCopiesAndVariables) {
  const Workshop shop;
  shop.build(GetParam().compiler, "shapes.c");
  shop.run(GetParam().afterwards);
  const auto module = shop.open();
  for (const char* marker : {"in twice", "loop"}) {
    const uint32_t line = marked_line("shapes.c", marker);
    const std::set<uint64_t> breakpoints = gdb_breakpoints(shop, fmt::format("shapes.c:{}", line));
    ASSERT_FALSE(breakpoints.empty()) << marker;
    EXPECT_TRUE(
        std::ranges::includes(addresses_of(statement_sites(*module, "programs/shapes.c", line)), breakpoints))
        << marker;
  }
  const std::vector<CodeSite> copies = module->find_functions("twice");
  ASSERT_GE(copies.size(), 2U);
  for (const CodeSite& copy : copies) {
    EXPECT_EQ(copy.kind, CodeSite::Kind::inlined_entry);
    EXPECT_EQ(copy.line, marked_line("shapes.c", "in twice") - 1);
    EXPECT_EQ(scope_at({module}, copy, {})->parameters().at(0).type->name, "long");
  }
  const auto scope = scope_of(module, "checked");
  EXPECT_EQ(scope->find_variable("value")->pieces.at(0).term->value, static_cast<uint64_t>(Register::rdi));
  EXPECT_EQ(scope->find_variable("sink")->pieces.at(0).term->value, module->find_symbol("sink")->value);
  EXPECT_EQ(scope->find_variable("sink")->type->name, "volatile long");
}

TEST(Dwarf, IgnoresTheDebugFileOfAnotherBuild) {
  const Workshop shop;
  for (const std::string identity : {"sha1", "none"}) {
    shop.build("gcc -O1 -g -Wl,--build-id=" + identity, "shapes.c");
    shop.run("objcopy --only-keep-debug program stale.debug");
    shop.build("gcc -O2 -g -Wl,--build-id=" + identity, "shapes.c");
    shop.run(kSeparate);
    EXPECT_TRUE(shop.open()->has_debug_information());
    shop.run("mv stale.debug program.debug");
    EXPECT_EQ(statements_of_file(*shop.open(), "shapes.c").error().name, "probe.no_debug_information");
  }
}

TEST(Dwarf, FindsDebugFilesByBuildIdUnderARoot) {
  const Workshop shop;
  shop.build("gcc -O2 -g -Wl,--build-id=0xabcdef01", "shapes.c");
  shop.run(
      "d=root/usr/lib/debug/.build-id/ab; mkdir -p $d; objcopy --only-keep-debug program $d/cdef01.debug;"
      "strip program");
  const auto module = Module::open(*Descriptor::open(shop.path(), 0), "/program", shop.path("root"));
  EXPECT_TRUE((*module)->find_symbol("checked"));
  EXPECT_TRUE((*module)->has_source_file("shapes.c"));
  EXPECT_FALSE(shop.open()->find_symbol("checked"));
}

TEST(Dwarf, OneCallPassesOneSite) {
  const Workshop shop;
  shop.build("gcc -O2 -g", "shapes.c");
  const auto module = shop.open();
  const auto symbols = [&](const char* pattern) {
    return shop.addresses(fmt::format("nm program | grep -E ' {}$' | cut -c-16", pattern));
  };
  ASSERT_EQ(symbols("guarded.part.0").size(), 1U);
  const std::set<uint64_t> guarded = addresses_of(module->find_functions("guarded"));
  EXPECT_EQ(guarded.size(), 3U);  // the function, and two inlined heads
  EXPECT_FALSE(guarded.contains(*symbols("guarded.part.0").begin()));
  EXPECT_EQ(addresses_of(module->find_functions("scaled")), symbols("scaled.constprop.0"));
  EXPECT_EQ(addresses_of(module->find_functions("check*")), symbols("checked"));
  EXPECT_EQ(module->find_functions("other_name").at(0).function, "other_name");
  EXPECT_TRUE(module->find_functions("check*", true).empty());
  EXPECT_EQ(module->nearest_function_names("twise"), std::vector<std::string>{"twice"});
}

TEST(Dwarf, ALineHasTheVariablesOfItsOwnFunction) {
  const Workshop shop;
  shop.build("gcc -O2 -g", "shapes.c");
  const auto module = shop.open();
  // Both lines start at the same instruction.
  const CodeSite caller = statement_sites(*module, "shapes.c", marked_line("shapes.c", "calls twice")).at(0);
  EXPECT_EQ(caller.function, "checked");
  const auto scope = scope_at({module}, caller, {});
  EXPECT_EQ(availability_of(*scope->find_variable("doubled")), Availability::none);
  EXPECT_EQ(scope->nearest_lines_with("doubled").at(0), caller.line + 1);
  EXPECT_EQ(scope->nearest_variable_names("dubled"), std::vector<std::string>{"doubled"});
  EXPECT_EQ(module->functions_at(caller.address),
            shop.run(fmt::format("addr2line -fie program {:x} | grep -v /", caller.address.value)));
}

TEST(Dwarf, NamesTheNearestLinesAndFiles) {
  using Names = std::vector<std::string>;
  const Workshop shop;
  shop.build("gcc -O2 -g", "shapes.c");
  const auto module = shop.open();
  const uint32_t line = marked_line("shapes.c", "no code");
  const Error no_code = no_code_at_line(*statements_of_file(*module, "./shapes.c"), "./shapes.c", line);
  EXPECT_EQ(no_code.name, "probe.no_code_at_line");
  EXPECT_EQ(std::ranges::count(std::get<Names>(*no_code.find("nearest")), std::to_string(line + 1)), 1);
  const Error no_file = statements_of_file(*module, "hapes.c").error();
  EXPECT_EQ(no_file.name, "probe.no_such_file");
  EXPECT_EQ(std::get<Names>(*no_file.find("nearest")).at(0), "shapes.c");
  EXPECT_TRUE(module->has_source_file(PROGRAMS_FOLDER "/shapes.c"));
  EXPECT_FALSE(module->has_source_file("grams/shapes.c"));
}

class EachCompiler : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Dwarf, EachCompiler,
                         testing::Values("g++ -g", "g++ -gdwarf-4 -fdebug-types-section",
                                         CLANG_FOR_CPP " -g"));

void expect_cpp_names(const Workshop& shop, const Module& module) {
  const auto symbols = [&](const char* pattern) {
    return shop.addresses(fmt::format("nm -C program | grep -F '{}' | grep -v cold | cut -c-16", pattern));
  };
  for (const char* name : {"shop::Book::add", "Book::add", "::shop::Book::add", "Book::a?d"}) {
    EXPECT_EQ(addresses_of(module.find_functions(name)), symbols("shop::Book::add(")) << name;
  }
  EXPECT_EQ(addresses_of(module.find_functions("shop::larger")), symbols("shop::larger<"));
  EXPECT_EQ(addresses_of(module.find_functions("larger<int>")), symbols("shop::larger<int>"));
  EXPECT_EQ(addresses_of(module.find_functions("Book::operator<")), symbols("Book::operator<"));
  EXPECT_EQ(module.find_functions("_ZN4shop4Book3addEi").size(), 1U);
  EXPECT_EQ(module.find_functions("Book::name").at(0).function, "shop::Book::name");
  EXPECT_TRUE(module.find_functions("ook::add").empty());
}

void expect_cpp_types(const Scope& scope) {
  const trace::TypeRef book = scope.find_type("Book");
  std::vector<std::string> members;
  for (const trace::Member& member : book->members) members.push_back(member.name + ": " + member.type->name);
  EXPECT_EQ(members, (std::vector<std::string>{"shop::Counted: shop::Counted", "flags: shop::Flags",
                                               "grid: int [2][3]", "title: std::string",
                                               "compare: int (*)(const char *, long)"}));
  EXPECT_EQ(book->members.at(2).type->element->count, 3U);
  EXPECT_EQ(book->members.at(3).type->text, trace::Type::Text::pointer_then_length);
  EXPECT_EQ(book->members.at(3).type->size, sizeof(std::string));

  std::vector<std::pair<uint64_t, uint32_t>> bits;
  for (const trace::Member& member : book->members.at(1).type->members)
    bits.emplace_back(member.bit_offset, member.bit_size);
  EXPECT_EQ(bits, (decltype(bits){{0, 3}, {3, 11}, {14, 40}, {64, 0}}));
  // Before the vtable's functions come the type information, the offset to the top, and then this.
  EXPECT_EQ(scope.find_type("struct shop::Shared")->members.at(0).virtual_base_slot, 24U);
  EXPECT_EQ(scope.find_variable("side")->type->enumerators.at(0).value, -1);
  EXPECT_EQ(scope.find_variable("Side::sell")->pieces.at(0).term->value, 1U);
  EXPECT_FALSE(scope.find_variable("sell"));
}

TEST_P(EachCompiler, ReadsCppNamesAndTypes) {
  const Workshop shop;
  shop.build(std::string(GetParam()) + " -O1", "book.cpp");
  const auto module = shop.open();
  expect_cpp_names(shop, *module);
  const auto scope = scope_of(module, "Book::name");
  expect_cpp_types(*scope);
  EXPECT_EQ(scope->find_variable("books")->pieces.at(0).term->value,
            module->find_symbol("_ZN4shop4Book5booksE")->value);
}

TEST(Dwarf, ReadsRustNamesAndText) {
  const Workshop shop;
  shop.build("rustc -g -C prefer-dynamic", "counter.rs");
  const auto module = shop.open();
  EXPECT_EQ(addresses_of(module->find_functions("counter::stock::take")),
            shop.addresses("nm program | grep stock4take | cut -c-16"));
  const std::vector<Variable> parameters = scope_of(module, "stock::take")->parameters();
  EXPECT_EQ(parameters.at(0).type->text, trace::Type::Text::pointer_then_length);
  EXPECT_EQ(parameters.at(1).pieces.at(0).term->value, static_cast<uint64_t>(Register::rdx));
}

TEST(FunctionNames, DropOnlyWhatCompilersAdd) {
  EXPECT_EQ(source_name("f.constprop.0.isra.0"), "f");
  EXPECT_EQ(source_name("_ZL1fv.llvm.123"), "f");
  EXPECT_EQ(source_name("main.main"), "main.main");
  EXPECT_EQ(source_name("_RNvMCs1_4shopNtB2_4Book3add"), "shop::Book::add");
  EXPECT_EQ(source_name("_RINvCs1_4shop6largerlEB2_"), "shop::larger<i32>");
  EXPECT_EQ(role_of("f.part.0.constprop.1"), SymbolRole::split_part);
  EXPECT_EQ(role_of("f.lto_priv.0"), SymbolRole::function);
  EXPECT_TRUE(NamePattern("ns::f", false).matches("ns::(anonymous namespace)::f<a::b<int> >"));
  EXPECT_TRUE(NamePattern("operator<<", true).matches("ns::operator<< <int>"));
  EXPECT_FALSE(NamePattern("f", false).matches("non-virtual thunk to A::f"));
}

}  // namespace
}  // namespace weft::symbols
