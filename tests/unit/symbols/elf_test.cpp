// What is known without debug information, against readelf and nm.
#include <elf.h>

#include <random>

#include "workshop.h"

namespace weft::symbols {
namespace {

std::string refusal(const std::string& path) {
  const auto module = Module::open(path);
  return module ? "" : module.error().name;
}

TEST(Elf, RefusesWhatIsNotAnX86_64Program) {
  const Workshop shop;
  shop.run("echo '#!/bin/sh' > script; : > empty; mkfifo pipe; head -c 100 /bin/sh > short");
  shop.run("echo 'int x;' > x.c; gcc -c x.c; gcc -m32 -c x.c -o narrow.o");
  for (const char* name : {"script", "empty", "pipe", "."})
    EXPECT_EQ(refusal(shop.path(name)), "target.not_elf");
  EXPECT_EQ(refusal(shop.path("narrow.o")), "target.not_x86_64");
  EXPECT_EQ(refusal(shop.path("x.o")), "target.not_linked");
  EXPECT_EQ(refusal(shop.path("short")), "target.damaged");
  EXPECT_EQ(refusal(shop.path("absent")), "file.cannot_open");
}

std::set<uint64_t> relocated_addresses(const Module& module) {
  std::set<uint64_t> addresses;
  module.for_each_relocation([&](const Relocation& relocation) {
    addresses.insert(relocation.address.value);
    EXPECT_EQ(module.relocation_at(relocation.address).value_or(Relocation{}).type, relocation.type);
  });
  return addresses;
}

TEST(Elf, RelocationsAreReadelfs) {
  // A newer readelf puts a packed one's address in its third column.
  constexpr const char* kListed =
      R"(readelf -rW program | grep -oP '^([0-9]{4}:  [0-9a-f]{16} | {24})?\K[0-9a-f]{16}')";
  const Workshop shop;
  for (const char* flags : {"-Wl,-z,pack-relative-relocs", "-static", "-fuse-ld=lld", "-fuse-ld=mold"}) {
    shop.build(std::string("gcc -O2 ") + flags, "shapes.c");
    EXPECT_EQ(relocated_addresses(*shop.open()), shop.addresses(kListed)) << flags;
  }
}

TEST(Elf, NeedsNoSectionHeaders) {
  const Workshop shop;
  shop.build("g++ -O2 -rdynamic -Wl,--hash-style=gnu", "book.cpp");
  shop.run(
      "cp program bare; dd if=/dev/zero of=bare bs=1 seek=40 count=8 conv=notrunc status=none;"
      "dd if=/dev/zero of=bare bs=1 seek=60 count=4 conv=notrunc status=none");
  const auto whole = shop.open();
  const auto bare = shop.open("bare");
  ASSERT_TRUE(bare->sections().empty());
  for (const std::string& name :
       shop.run("nm -D --defined-only --without-symbol-versions program | cut -c20-")) {
    EXPECT_TRUE(bare->find_symbol(name) && bare->find_symbol(name) == whole->find_symbol(name)) << name;
  }
  EXPECT_EQ(relocated_addresses(*bare), relocated_addresses(*whole));
  EXPECT_TRUE(std::ranges::equal(bare->landing_pads(), whole->landing_pads()));
  EXPECT_EQ(bare->unwind_row_at(*bare->find_symbol("main")).base, UnwindRow::Base::rsp);
}

TEST(Elf, LandingPadsAreThoseOfTheAssembly) {
  const Workshop shop;
  // The comments that GCC writes name each pad's label, and the assembler can keep labels as symbols.
  shop.build("g++ -O2 -dA -Wa,-L -save-temps", "book.cpp");
  const auto expected = shop.addresses(
      R"(grep -h '# landing pad' *.s | grep -oP '\.L\d+(?=-)' > pads; nm program | grep -wFf pads | cut -c-16)");
  std::set<uint64_t> found;
  const auto module = shop.open();
  for (const FileAddress pad : module->landing_pads()) found.insert(pad.value);
  EXPECT_FALSE(found.empty());
  EXPECT_EQ(found, expected);
}

TEST(Elf, UnwindTableOfLibcIsReadelfs) {
  const Workshop shop;
  const auto words = shop.run(fmt::format(
      R"(readelf -wN -wF {} | awk '/ CIE/ {{fde=0}} / FDE / {{fde=1; split($NF, pc, /\.\./)}})"
      R"( fde && $2 ~ /^r[sb]p\+/ && $NF == "c-8" && !/\(|exp/ && $1"" < pc[2]"" {{print $1, $2}}')",
      kLibc));
  const std::vector<UnwindRow> table = shop.open(kLibc)->unwind_table();
  ASSERT_GT(words.size(), 10000U);
  for (size_t index = 0; index < words.size(); index += 2) {
    const FileAddress address(std::stoull(words[index], nullptr, 16));
    const UnwindRow& row = std::ranges::upper_bound(table, address, {}, &UnwindRow::address)[-1];
    const char* base = row.base == UnwindRow::Base::rsp   ? "rsp"
                       : row.base == UnwindRow::Base::rbp ? "rbp"
                                                          : "?";
    ASSERT_EQ(fmt::format("{}+{}", base, row.offset), words[index + 1]) << words[index];
  }
  EXPECT_EQ(table.back().base, UnwindRow::Base::unknown);
  for (const auto base : {UnwindRow::Base::plt, UnwindRow::Base::signal_frame, UnwindRow::Base::outermost}) {
    EXPECT_NE(std::ranges::find(table, base, &UnwindRow::base), table.end());
  }
}

TEST(Elf, CodeUnitsOfLibcDoNotOverlap) {
  const auto libc = Workshop().open(kLibc);
  FileAddress end;
  for (const CodeUnit& unit : libc->code_units()) {
    ASSERT_TRUE(end <= unit.range.begin && unit.range.begin < unit.range.end) << unit.name;
    end = unit.range.end;
  }
  EXPECT_EQ(libc->code_unit_at(*libc->find_symbol("malloc") + 1)->name, "malloc");
}

TEST(Elf, NamesMeanEveryVersionButAnIfuncOnlyItself) {
  const Workshop shop;
  const auto libc = shop.open(kLibc);
  for (const std::string name : {"malloc", "memcpy", "strlen", "pthread_cond_wait"}) {
    std::vector<CodeSite> sites = libc->find_functions(name);
    std::erase_if(sites, [](const CodeSite& site) { return site.kind != CodeSite::Kind::function_entry; });
    const bool is_ifunc = name == "memcpy" || name == "strlen";
    EXPECT_EQ(addresses_of(sites), shop.addresses(fmt::format("nm -D {} | grep ' {}{}' | cut -c-16", kLibc,
                                                              name, is_ifunc ? "@@" : "@")));
    EXPECT_EQ(sites.at(0).function, name);
    EXPECT_EQ(sites.at(0).is_ifunc_resolver, is_ifunc);
  }
}

TEST(Elf, ColdPartsBelongToTheirFunction) {
  const Workshop shop;
  shop.build("gcc -O2", "shapes.c");
  const auto module = shop.open();
  const FileAddress entry = *module->find_symbol("checked");
  const std::vector<FileRange> ranges = module->function_ranges(entry);
  ASSERT_EQ(ranges.size(), 2U);
  EXPECT_EQ(std::set{ranges[1].begin.value}, shop.addresses("nm program | grep checked.cold | cut -c-16"));
  const CodeSite cold = *module->site_at(ranges[1].begin);
  EXPECT_EQ(cold.kind, CodeSite::Kind::instruction);
  EXPECT_EQ(scope_at({module}, cold, {})->function_entry(), entry);
  EXPECT_EQ(module->site_at(FileAddress(8)).error().name, "probe.address_not_in_code");
}

void ask_everything(const std::shared_ptr<Module>& module) {
  std::ignore = module->unwind_table();
  std::ignore = module->landing_pads();
  std::ignore = module->relocation_at(FileAddress());
  std::vector<CodeSite> sites = module->find_functions("*");
  std::ranges::copy(statement_sites(*module, "values.cpp"), std::back_inserter(sites));
  for (const CodeSite& site : sites) {
    const auto scope = scope_at({module}, site, {});
    std::ignore =
        std::tuple(scope->arguments(), scope->locals(), scope->return_value(), scope->find_type("Mixed"),
                   scope->find_variable("per_thread"), module->functions_at(site.address));
  }
}

TEST(Elf, SurvivesDamagedFiles) {
  const Workshop shop;
  shop.build("g++ -std=c++20 -O2 -g -shared -fPIC -Wl,-z,noseparate-code", "values.cpp");
  const std::string original = *read_file(shop.path());
  std::mt19937 random(1);
  unsigned opened = 0;
  for (unsigned round = 0; round < 300; round++) {
    std::string damaged = original;
    for (unsigned change = 0; change < 12; change++)
      damaged[random() % damaged.size()] = static_cast<char>(random());
    std::ofstream(shop.path("damaged")) << damaged;
    const auto module = Module::open(shop.path("damaged"));
    if (!module) continue;
    opened++;
    ask_everything(*module);
  }
  EXPECT_GT(opened, 250U);
}

}  // namespace
}  // namespace weft::symbols
