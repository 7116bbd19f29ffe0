// What is found and planned, without running it.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "patch/self_patcher.h"

namespace weft::patch {
namespace {

using trace::Method;
using ExitKind = codegen::Exit::Kind;

constexpr RuntimeAddress kCodeAddress(0x30000000);

const Loaded& cases() {
  static const Loaded loaded = read_module(CASES_FOLDER "/cases.so");
  return loaded;
}

struct Planner {
  explicit Planner(const Loaded& loaded = cases()) : patcher(loaded.code, loaded.bias) {}

  PatchUpdate plan(const std::vector<SiteKey>& sites, RuntimeAddress address = kCodeAddress) {
    const BodyMaker make_body = [&](SiteKey site, codegen::DeadState state, RuntimeAddress at) {
      dead[site] = state;
      return counting_body(nullptr, state, at);
    };
    return *patcher.plan(sites, {}, make_body, {address, [&](SiteKey) { return entry; }});
  }

  Patcher patcher;
  Entry entry = Entry::any;
  std::map<SiteKey, codegen::DeadState> dead;
};

Method method_at(FileAddress address) { return *Planner().plan({{address}}).outcomes.at(0).method; }

std::string refusal_at(FileAddress address) {
  const PatchUpdate update = Planner().plan({{address}});
  if (update.outcomes.at(0).method) return "";
  EXPECT_TRUE(update.added.empty());
  return update.outcomes[0].method.error().name;
}

std::vector<ExitKind> exit_kinds(const Loaded& loaded, std::string_view function) {
  std::vector<ExitKind> kinds;
  const auto exits = loaded.code->exits_of(loaded[function], {});
  if (!exits) ADD_FAILURE() << function << ": " << exits.error().name;
  for (size_t index = 0; exits && index < exits->size(); index++) kinds.push_back((*exits)[index].exit.kind);
  return kinds;
}

TEST(WaysIn, AreTriedInOrder) {
  EXPECT_EQ(method_at(cases()["roomy"]), Method::jump);
  EXPECT_EQ(method_at(cases()["tiny_second"]), Method::jump);
  EXPECT_EQ(method_at(cases()["tiny_first"]), Method::short_jump);
  EXPECT_EQ(method_at(cases()["tiny_without_padding"] - 1), Method::redirect);
  EXPECT_EQ(method_at(cases()["tiny_without_padding"]), Method::short_jump);
  EXPECT_EQ(Planner().plan({{cases()["no_room"]}}).outcomes.at(0).why_trap.value().name, "site.no_room");
}

TEST(WaysIn, NoneIsATrapUnlessThatIsAllowed) {
  Planner planner;
  planner.entry = Entry::jump;
  const PatchUpdate update = planner.plan({{cases()["no_room"]}});
  EXPECT_EQ(update.outcomes.at(0).method.error().name, "site.needs_trap");
  EXPECT_TRUE(update.added.empty());
  EXPECT_EQ(method_at(cases()["one_byte"]), Method::short_jump);
  EXPECT_EQ(method_at(cases()["second_of_one_byte"]), Method::redirect);
}

TEST(WaysIn, EndbrStaysInPlace) {
  const PatchUpdate update = Planner().plan({{cases()["with_endbr"], Arrival::call}});
  EXPECT_EQ(update.added.at(0).edits.at(0).address.value, cases()["with_endbr"].value + 4);
}

TEST(WaysIn, SomePlacesAreRefused) {
  EXPECT_EQ(refusal_at(cases()["signal_return"]), "site.signal_return");
  EXPECT_EQ(refusal_at(cases()["starts_with_system_call"]), "site.immovable");
  EXPECT_EQ(refusal_at(cases()["text_relocation"]), "site.text_relocation");
  EXPECT_EQ(refusal_at(cases()["restartable"]), "");
  EXPECT_EQ(refusal_at(cases()["restartable"] + 7), "site.in_rseq");
  EXPECT_EQ(refusal_at(cases()["restartable"] + 14), "site.in_rseq");
  EXPECT_EQ(refusal_at(cases()["restartable"] + 17), "");
  EXPECT_EQ(refusal_at(cases()["roomy"] + 1), "site.inside_instruction");
  EXPECT_EQ(refusal_at(cases()["tiny_second"] + 3), "site.never_reached");
  EXPECT_EQ(refusal_at(cases()["no_room"] + 3), "site.undecodable");
  EXPECT_EQ(refusal_at(FileAddress(1)), "site.not_code");
}

TEST(Replanning, ForgetsAPlanThatWasNotCommitted) {
  Planner planner;
  const Bytes first = planner.plan({{cases()["roomy"]}}).code;
  const PatchUpdate again = planner.plan({{cases()["roomy"]}});
  EXPECT_TRUE(again.removed.empty());
  EXPECT_EQ(again.code, first);
}

TEST(Replanning, ReplacesOnlyWhatItTouches) {
  Planner planner;
  const PatchUpdate first = planner.plan({{cases()["loop_into_window"]}, {cases()["tiny_second"]}});
  planner.patcher.commit();
  const PatchUpdate second = planner.plan({{cases()["tiny_second"] + 2}});
  EXPECT_EQ(second.removed, std::vector{first.added.at(1).id});
  EXPECT_EQ(second.outcomes.size(), 2U);
}

TEST(Replanning, TurnsJumpsIntoTrapsWhenTheCodeMovesOutOfReach) {
  Planner planner;
  planner.plan({{cases()["tiny_second"]}});
  planner.patcher.commit();
  const PatchUpdate far = planner.plan({{cases()["tiny_second"] + 2}}, RuntimeAddress(uint64_t{1} << 40U));
  EXPECT_EQ(far.removed.size(), 1U);
  ASSERT_EQ(far.outcomes.size(), 2U);
  for (const SiteOutcome& outcome : far.outcomes)
    EXPECT_EQ(outcome.why_trap.value().name, "site.out_of_reach");
}

TEST(DeadState, EndsAtASiteThatIsAddedLater) {
  const SiteKey entry{cases()["overwrites"]};
  Planner planner;
  planner.plan({entry});
  planner.patcher.commit();
  RegisterSet expected;
  expected.add(Register::rax);
  expected.add(Register::rcx);
  EXPECT_TRUE(planner.dead[entry].registers == expected);
  EXPECT_TRUE(planner.dead[entry].flags);

  planner.plan({{entry.address + 3}});
  expected.remove(Register::rcx);
  EXPECT_TRUE(planner.dead[entry].registers == expected);
  EXPECT_FALSE(planner.dead[entry].flags);
}

TEST(Exits, AreFoundWithAndWithoutSymbols) {
  for (const char* file : {"/cases.so", "/cases_stripped.so", "/cases_fixed"}) {
    SCOPED_TRACE(file);
    const Loaded loaded = read_module(std::string(CASES_FOLDER) + file);
    for (const char* function : {"loop_at_entry", "relative_switch", "switch_with_table_in_text", "runs_on",
                                 "enters_another", "data_in_text", "skips_lock", "like_vfork"}) {
      EXPECT_EQ(exit_kinds(loaded, function), std::vector{ExitKind::ret}) << function;
    }
    EXPECT_EQ(exit_kinds(loaded, "with_cold_part"), std::vector(2, ExitKind::ret));
    EXPECT_TRUE(exit_kinds(loaded, "never_returns").empty());
    EXPECT_EQ(exit_kinds(loaded, "computed_jump"), (std::vector{ExitKind::indirect_jump, ExitKind::ret}));
    EXPECT_EQ(exit_kinds(loaded, "tail_calls"),
              (std::vector{ExitKind::conditional_tail_call, ExitKind::conditional_tail_call,
                           ExitKind::tail_call, ExitKind::indirect_jump, ExitKind::indirect_jump}));
  }
}

TEST(Exits, DescribeTheirJumps) {
  const LoadBias bias{0x7000};
  const auto exits = *cases().code->exits_of(cases()["tail_calls"], bias);
  EXPECT_EQ(exits.at(0).exit.condition_code, 2);
  EXPECT_EQ(exits.at(3).exit.operand.displacement, bias.to_runtime(cases()["leaf_pointer"]).value);
  EXPECT_EQ(exits.at(4).exit.operand.base, Register::rax);
  EXPECT_EQ(exits.at(4).exit.own_code.at(0).begin, bias.to_runtime(cases()["tail_calls"]));
}

TEST(Exits, AreRefusedWhereARetIsNoReturn) {
  const auto reason = [](std::string_view function) {
    const auto exits = cases().code->exits_of(cases()[function], {});
    return exits ? "" : exits.error().name;
  };
  EXPECT_EQ(reason("push_and_return"), "site.return_is_a_jump");
  EXPECT_EQ(reason("retpoline"), "site.return_is_a_jump");
  EXPECT_EQ(reason("switches_stacks"), "site.switches_stacks");
  EXPECT_EQ(reason("with_cold_part.cold"), "site.not_called");
}

TEST(ModuleCode, FindsCallsSystemCallsAndIfuncCandidates) {
  ModuleCode& code = *cases().code;
  EXPECT_EQ(code.call_before(cases()["calls"] + 6), cases()["calls"] + 1);
  EXPECT_EQ(code.call_before(cases()["calls"] + 1), std::nullopt);
  const std::vector<SystemCallSite> found = code.find_system_calls(std::array<uint32_t, 2>{5, 110});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].instruction.end, cases()["system_call"] + 9);
  EXPECT_EQ(found[0].number, 110);
  EXPECT_EQ(code.ifunc_candidates(cases()["resolver"]),
            (std::vector{cases()["tiny_first"], cases()["roomy"]}));
}

// The direct branches and calls that objdump finds, as target and source.
std::vector<std::pair<uint64_t, uint64_t>> branches_in(const std::string& path) {
  const std::string command =
      "objdump -d --no-show-raw-insn " + path + " | grep -E ':.(j[a-z]+|call|loop[a-z]*) +[0-9a-f]+ <'";
  std::vector<std::pair<uint64_t, uint64_t>> branches;
  FILE* listing = popen(command.c_str(), "r");
  for (uint64_t source = 0, target = 0; std::fscanf(listing, "%lx: %*s %lx%*[^\n]", &source, &target) == 2;) {
    branches.emplace_back(target, source);
  }
  pclose(listing);
  return branches;
}

class Survey : public testing::TestWithParam<const char*> {
 protected:
  static void check_edits(const Loaded& loaded, const PatchUpdate& update) {
    std::map<uint64_t, uint64_t> edits;  // from the end of each to its start
    for (const layout::Detour& detour : update.added) {
      for (const layout::Edit& edit : detour.edits) {
        const auto next = edits.upper_bound(edit.address.value);
        const uint64_t end = edit.address.value + edit.patched.size();
        ASSERT_TRUE(next == edits.end() || next->second >= end) << "overlap at " << std::hex << end;
        edits[end] = edit.address.value;
      }
    }
    const auto edit_at = [&](uint64_t address) {
      const auto next = edits.upper_bound(address);
      return next != edits.end() && next->second <= address ? next->second : 0;
    };
    const auto is_inside = [&](uint64_t address) {
      return edit_at(address) != 0 && edit_at(address) != address;
    };
    const auto branches = branches_in(loaded.module->path());
    ASSERT_GT(branches.size(), 1000U);
    for (const auto& [target, source] : branches) {
      EXPECT_TRUE(!is_inside(target) || edit_at(source) != 0) << std::hex << source << " to " << target;
    }
    for (const FileAddress pad : loaded.module->landing_pads()) EXPECT_FALSE(is_inside(pad.value));
    for (const auto& unit : loaded.module->code_units()) EXPECT_FALSE(is_inside(unit.range.begin.value));
  }
};

TEST_P(Survey, AlmostNoFunctionNeedsATrap) {
  const Loaded loaded = read_module(GetParam());
  const auto functions = sites_of_every_function(loaded);
  std::vector<SiteKey> sites;
  for (const auto& function : functions) sites.insert(sites.end(), function.begin(), function.end());
  const PatchUpdate update = Planner(loaded).plan(sites);
  check_edits(loaded, update);

  std::map<SiteKey, std::optional<Method>> methods;
  std::array<size_t, 4> totals{};
  for (const SiteOutcome& outcome : update.outcomes) {
    methods[outcome.site] = outcome.method ? std::optional(*outcome.method) : std::nullopt;
    if (outcome.method) totals.at(static_cast<size_t>(*outcome.method))++;
  }
  size_t trapped = 0;
  size_t refused = 0;
  for (const auto& function : functions) {
    if (!loaded.code->exits_of(function[0].address, {}) ||
        std::ranges::any_of(function, [&](SiteKey site) { return !methods.at(site); })) {
      refused++;
    } else if (std::ranges::any_of(function,
                                   [&](SiteKey site) { return methods.at(site) == Method::trap; })) {
      trapped++;
    }
  }
  std::printf(
      "%s: %zu functions, %zu with a trap, %zu refused; sites: %zu jump, %zu short, %zu redirect, %zu trap\n",
      GetParam(), functions.size(), trapped, refused, totals[0], totals[1], totals[2], totals[3]);
  EXPECT_GT(functions.size(), 1000U);
  EXPECT_LE((trapped + refused) * 200, functions.size());
}

INSTANTIATE_TEST_SUITE_P(Debian, Survey,
                         testing::Values("/lib/x86_64-linux-gnu/libc.so.6",
                                         "/lib/x86_64-linux-gnu/libstdc++.so.6",
                                         "/lib/x86_64-linux-gnu/libsqlite3.so.0", "/usr/bin/python3",
                                         "/usr/bin/redis-server"));

}  // namespace
}  // namespace weft::patch
