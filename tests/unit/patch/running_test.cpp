// Patches real code and runs it. Expected results and counts come from single-stepping the unpatched code.
#include <gtest/gtest.h>
#include <regex.h>
#include <sys/wait.h>

#include <algorithm>
#include <csetjmp>
#include <random>
#include <set>

#include "patch/self_patcher.h"

namespace weft::patch {
namespace {

constexpr int64_t kArguments = 5;

// A crash then fails one test, and no patch outlives it.
void in_child(const std::function<void()>& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    work();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

struct Observed {
  int64_t result = 0;
  std::map<SiteKey, uint64_t> counts;
};

class Case {
 public:
  Case(const std::string& file, const std::string& name)
      : loaded(load_module(CASES_FOLDER "/" + file)), entry(loaded[name]) {
    for (int64_t argument = 0; argument < kArguments; argument++) runs.push_back(observe(argument));
    std::set<SiteKey> seen;
    for (const Observed& run : runs) {
      for (const auto& [site, count] : run.counts) seen.insert(site);
    }
    sites.assign(seen.begin(), seen.end());
  }

  [[nodiscard]] RuntimeAddress function() const { return loaded.bias.to_runtime(entry); }

  void check(SelfPatcher& patcher) const {
    for (int64_t argument = 0; argument < kArguments; argument++) {
      for (auto& [site, count] : patcher.counts) count = 0;
      const int64_t result = reinterpret_cast<int64_t (*)(int64_t)>(function().value)(argument);
      check(patcher, argument, result);
    }
  }

  void check(SelfPatcher& patcher, int64_t argument, int64_t result) const {
    const Observed& run = runs[static_cast<size_t>(argument)];
    ASSERT_EQ(result, run.result) << "argument " << argument;
    for (const auto& [site, method] : patcher.methods) {
      ASSERT_EQ(patcher.counts[site], run.counts.contains(site) ? run.counts.at(site) : 0)
          << "argument " << argument << ", site " << std::hex << site.address.value;
    }
  }

  Loaded loaded;
  FileAddress entry;
  std::vector<Observed> runs;
  std::vector<SiteKey> sites;  // the entry, and every instruction that runs

 private:
  Observed observe(int64_t argument) {
    Observed run{.counts = {{{entry, Arrival::call}, 1}}};
    run.result = single_step(function(), argument, [&](mcontext_t& thread) {
      const FileAddress address =
          loaded.bias.to_file(RuntimeAddress(static_cast<uint64_t>(thread.gregs[REG_RIP])));
      if (!loaded.code->check_instruction_start(address)) return true;
      run.counts[{address}]++;
      // The processor takes no step trap just after a system call.
      if (as_text(loaded.module->bytes_at(address)).starts_with("\x0f\x05")) run.counts[{address + 2}]++;
      return true;
    });
    return run;
  }
};

class Running : public testing::TestWithParam<const char*> {
 protected:
  static void for_each_build(const std::function<void(const Case&, Mode)>& work) {
    in_child([&] {
      for (const char* file : {"cases.so", "cases_fixed"}) {
        const Case subject(file, GetParam());
        for (const Mode mode : {Mode::near, Mode::traps, Mode::far}) {
          SCOPED_TRACE(testing::Message() << file << ", mode " << static_cast<int>(mode));
          if (!HasFailure()) work(subject, mode);
        }
      }
    });
  }
};

TEST_P(Running, EachSiteAlone) {
  for_each_build([](const Case& subject, Mode mode) {
    for (const SiteKey site : subject.sites) {
      SCOPED_TRACE(testing::Message() << std::hex << site.address.value);
      SelfPatcher patcher(subject.loaded, mode);
      const PatchUpdate update = patcher.apply({&site, 1});
      ASSERT_EQ(update.outcomes.size(), 1U);
      ASSERT_TRUE(update.outcomes[0].method) << update.outcomes[0].method.error().name;
      EXPECT_EQ(update.outcomes[0].why_trap.has_value(), patcher.methods[site] == trace::Method::trap);
      subject.check(patcher);
    }
  });
}

TEST_P(Running, SitesComeAndGo) {
  for_each_build([](const Case& subject, Mode mode) {
    std::mt19937 random(1);
    SelfPatcher patcher(subject.loaded, mode);
    for (int round = 0; round < (mode == Mode::near ? 200 : 20) && !HasFailure(); round++) {
      std::vector<SiteKey> changed;
      std::vector<SiteKey> dropped;
      for (const SiteKey site : subject.sites) {
        if (random() % subject.sites.size() < 2) (random() % 2 == 0 ? changed : dropped).push_back(site);
      }
      patcher.apply(changed, dropped);
      for (const SiteKey site : changed) ASSERT_TRUE(patcher.methods.contains(site));
      subject.check(patcher);
    }
    patcher.apply({}, subject.sites);
    EXPECT_TRUE(patcher.detours.empty());
  });
}

// Makes the change after each number of steps in turn. Counts are exact if the sites stay the same.
void change_at_every_step(const Case& subject, Mode mode, std::span<const SiteKey> before,
                          std::span<const SiteKey> after) {
  constexpr int64_t kArgument = 2;
  SelfPatcher patcher(subject.loaded, mode);
  bool changed = true;
  for (int stop = 0; changed && !testing::Test::HasFailure(); stop++) {
    patcher.apply(before, subject.sites);
    for (auto& [site, count] : patcher.counts) count = 0;
    int steps = 0;
    changed = false;
    const int64_t result = single_step(subject.function(), kArgument, [&](mcontext_t& thread) {
      if (patcher.is_in_body(RuntimeAddress(static_cast<uint64_t>(thread.gregs[REG_RIP])))) return true;
      if (steps++ < stop) return true;
      patcher.install_under(patcher.plan(after, subject.sites), thread);
      changed = true;
      return false;
    });
    ASSERT_EQ(result, subject.runs[kArgument].result) << "step " << stop;
    if (before.size() == after.size()) subject.check(patcher, kArgument, result);
  }
}

TEST_P(Running, ThreadIsMovedAtAnyInstruction) {
  for_each_build([](const Case& subject, Mode mode) {
    if (mode == Mode::traps || subject.loaded.bias.value == 0) return;
    // One body to an address, since the keeper lets a thread run through both.
    std::vector<SiteKey> sites;
    for (size_t index = 0; index < subject.sites.size(); index += mode == Mode::near ? 3 : 2) {
      sites.push_back(subject.sites[index]);
    }
    change_at_every_step(subject, mode, {}, sites);
    change_at_every_step(subject, mode, sites, sites);
    change_at_every_step(subject, mode, sites, {});
  });
}

INSTANTIATE_TEST_SUITE_P(Hazards, Running,
                         testing::Values("loop_into_window", "loop_at_entry", "long_loop_at_entry",
                                         "entered_from_afar", "enters_another", "with_endbr",
                                         "loop_after_endbr", "rip_relative", "counted_jumps", "calls",
                                         "live_flags_and_red_zone", "tail_calls", "relative_switch",
                                         "switch_with_table_in_text", "label_differences", "absolute_switch",
                                         "computed_jump", "skips_lock", "data_in_text", "system_call",
                                         "with_cold_part", "runs_on", "tiny_first", "tiny_second",
                                         "lone_return", "tiny_without_padding", "no_room", "after_one_byte",
                                         "calls_one_byte"),
                         [](const auto& each) { return each.param; });

std::string use_libc() {
  std::vector<int> numbers(500);
  srandom(7);
  for (int& number : numbers) number = static_cast<int>(random() % 1000);
  std::qsort(numbers.data(), numbers.size(), sizeof(int), [](const void* left, const void* right) {
    return *static_cast<const int*>(left) - *static_cast<const int*>(right);
  });
  regex_t pattern;
  regcomp(&pattern, "^ *[0-9]*(3|7) [a-f0-9]+", REG_EXTENDED);
  std::string text;
  for (const int number : numbers) {
    std::array<char, 200> line{};
    const time_t time = time_t{number} * 1000003;
    std::snprintf(line.data(), line.size(), "%5d %x %.*g %-8s", number, number, number % 17, number / 7.0,
                  "a");
    text += line.data() + std::to_string(std::strtod(line.data() + 5, nullptr));
    text += regexec(&pattern, line.data(), 0, nullptr, 0) == 0 ? "+" : "-";
    text.append(line.data(), std::strftime(line.data(), line.size(), "%c %j %U", std::gmtime(&time)));
  }
  regfree(&pattern);
  static std::jmp_buf back;
  if (setjmp(back) == 0) std::longjmp(back, 1);
  return text;
}

TEST(WholeLibrary, LibcWorksWithEveryEntryAndExitProbed) {
  in_child([] {
    const std::string expected = use_libc();
    const Loaded libc = load_module("/lib/x86_64-linux-gnu/libc.so.6");
    std::vector<SiteKey> sites;
    for (const auto& function : sites_of_every_function(libc)) {
      sites.insert(sites.end(), function.begin(), function.end());
    }
    SelfPatcher patcher(libc, Mode::near);
    patcher.apply(sites);
    EXPECT_TRUE(use_libc() == expected);
    EXPECT_EQ((patcher.counts[{libc["strftime"], Arrival::call}]), 500U);
    uint64_t returns = 0;
    const auto exits = libc.code->exits_of(libc["gmtime"], libc.bias);
    for (const FunctionExit& exit : *exits) returns += patcher.counts[{exit.address}];
    EXPECT_EQ(returns, 500U);
  });
}

}  // namespace
}  // namespace weft::patch
