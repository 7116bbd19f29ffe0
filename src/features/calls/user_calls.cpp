#include "features/calls/user_calls.h"

#include <x86intrin.h>

#include <algorithm>
#include <unordered_map>

#include "features/calls/thread_totals.h"
#include "features/calls/x86_64/work.h"
#include "symbols/code_description.h"
#include "symbols/function_names.h"

namespace weft::calls {
namespace {

using codegen::calls::Landmark;
using layout::CallArea;
using recording::ThreadArea;

// In each of the C and C++ libraries, or in a static program. glibc's other forms of setjmp jump to the
// first.
constexpr std::array<std::pair<std::string_view, Landmark>, 7> kLandmarks = {{
    {"__sigsetjmp", Landmark::returns_twice},
    {"setjmp", Landmark::returns_twice},
    {"getcontext", Landmark::returns_twice},
    {"swapcontext", Landmark::switches_stacks},
    {"jump_fcontext", Landmark::switches_stacks},
    {"ontop_fcontext", Landmark::switches_stacks},
    {"__cxa_begin_catch", Landmark::catches},
}};

// What the benchmark finds, with everything in the caches.
constexpr double kClockReadsPerCall = 2.5;

double ticks_per_clock_read() {
  constexpr int kRounds = 8;
  constexpr int kReads = 256;
  uint64_t least = UINT64_MAX;
  for (int round = 0; round < kRounds; round++) {
    const uint64_t start = __rdtsc();
    uint64_t end = start;
    for (int read = 0; read < kReads; read++) end = __rdtsc();
    least = std::min(least, end - start);
  }
  return static_cast<double>(least) / kReads;
}

class UserCalls final : public recording::Instrument {
 public:
  UserCalls(const Request& request, bool joins_running_code) : settings_{joins_running_code} {
    for (const lang::Location& pattern : request.skipped) {
      if (!pattern.is_in_kernel())
        skipped_.emplace_back(pattern.module, symbols::NamePattern(pattern.name, pattern.quoted));
    }
    const auto first = std::ranges::find(request.patterns, false, &lang::Location::is_in_kernel);
    if (request.timeline)
      settings_.timeline_probe = static_cast<uint32_t>(first - request.patterns.begin()) + 1;
  }

  [[nodiscard]] uint32_t area_size() const override { return sizeof(CallArea); }
  [[nodiscard]] std::shared_ptr<const codegen::BuiltInRoutines> routines() const override {
    return codegen::calls::make_routines(settings_);
  }
  [[nodiscard]] codegen::calls::Work return_site_work() const override {
    return codegen::calls::return_site_work();
  }

  Result<recording::FunctionWork> work_for(uint32_t probe, const recording::Match& function,
                                           const recording::DefineSchema& define) override;
  std::vector<recording::SupportWork> support_in(const recording::LoadedImage& image) override;
  void join(const recording::ProbedProcess& process) override {
    totals_.add_process(process.start_ticks, find_waiting_calls(process, id_of_entry()));
  }
  void answer(const recording::ProbedProcess& process, const ThreadArea& thread) override;

  void end_thread(const ThreadArea& thread, uint64_t ticks) override { totals_.end_thread(thread, ticks); }
  void reset(std::span<const ThreadArea> live) override { totals_.reset(live); }
  void set_paused(bool paused, std::span<const ThreadArea> live) override {
    totals_.set_paused(paused, live);
  }
  void report(std::span<const ThreadArea> live, const recording::InstrumentOutput& output) override;

 private:
  struct ModuleFunctions {
    std::unordered_map<uint64_t, uint32_t> id_of_entry;
    // The clones of a function are one. Its overloads and namesakes are others, if their lines are known.
    std::map<std::tuple<std::string, std::string, uint32_t>, uint32_t> id_of_source;
    std::optional<std::string> build_id;
  };

  [[nodiscard]] bool is_skipped(const recording::Match& function) const;
  Result<uint32_t> id_of(uint32_t probe, const recording::Match& function,
                         const recording::DefineSchema& define);
  IdOfEntry id_of_entry();

  codegen::calls::Settings settings_;
  std::vector<std::pair<std::string, symbols::NamePattern>> skipped_;  // with their modules
  std::map<const symbols::Module*, ModuleFunctions> modules_;
  // The collector reads it only while it holds the lock on modules, which the main thread has when it binds.
  std::unordered_map<uint32_t, CalledFunction> functions_;
  ThreadTotals totals_;
};

bool UserCalls::is_skipped(const recording::Match& function) const {
  return std::ranges::any_of(skipped_, [&](const auto& pattern) {
    return pattern.second.matches(function.site.function) &&
           (pattern.first.empty() || symbols::module_matches(function.image->module(), pattern.first));
  });
}

// With a timeline, a function's id is also its schema's.
Result<uint32_t> UserCalls::id_of(uint32_t probe, const recording::Match& function,
                                  const recording::DefineSchema& define) {
  const symbols::Module& module = function.image->module();
  const symbols::CodeSite& site = function.site;
  ModuleFunctions& of_module = modules_[&module];
  uint32_t& known = of_module.id_of_source[{site.function, site.file, site.line}];
  if (known != 0 && site.doubt) functions_[known].doubt = site.doubt;
  if (known != 0) return known;
  const uint32_t id = settings_.timeline_probe != 0
                          ? define(call_schema(probe, site.function, std::string(module.file_name())))
                          : static_cast<uint32_t>(functions_.size() + 1);
  if (id >= layout::kMaxCalledFunctions)
    return error("calls.too_many_functions", {{"limit", layout::kMaxCalledFunctions - 1}});
  const symbols::CodeUnit* unit = module.code_unit_at(site.address);
  const uint64_t size = unit != nullptr ? unit->range.end - site.address : 0;
  if (!of_module.build_id) of_module.build_id = symbols::describe_code(module, site.address).build_id;
  functions_[id] = {site.function, module.path(), site.address,        size,
                    site.file,     site.line,     *of_module.build_id, site.doubt};
  return known = id;
}

Result<recording::FunctionWork> UserCalls::work_for(uint32_t probe, const recording::Match& function,
                                                    const recording::DefineSchema& define) {
  const recording::LoadedImage& image = *function.image;
  // The kernel starts a program there, with no call.
  const bool is_start = image.image.is_executable && function.site.address == image.module().entry_point();
  if (is_start || is_skipped(function)) return recording::FunctionWork{};
  WEFT_TRY(image.code->exits_of(function.site.address, image.image.bias));
  const uint32_t id = WEFT_TRY(id_of(probe, function, define));
  auto& entries = modules_[&image.module()].id_of_entry;
  entries.try_emplace(function.site.address.value, id);
  const auto is_probed = [&entries](FileAddress target) { return entries.contains(target.value); };
  return recording::FunctionWork{
      .on_entry = codegen::calls::entry_work(settings_, id),
      .on_exit = codegen::calls::exit_work(settings_, id, is_probed),
      .on_withdrawal = [&entries, entry = function.site.address] { entries.erase(entry.value); }};
}

std::vector<recording::SupportWork> UserCalls::support_in(const recording::LoadedImage& image) {
  std::vector<recording::SupportWork> support;
  for (const auto& [name, landmark] : kLandmarks) {
    if (const std::optional<FileAddress> entry = image.module().find_symbol(name))
      support.push_back({*entry, codegen::calls::landmark_work(settings_, landmark)});
  }
  return support;
}

IdOfEntry UserCalls::id_of_entry() {
  return [this](const symbols::Module& module, FileAddress entry) {
    const auto& entries = modules_[&module].id_of_entry;
    const auto found = entries.find(entry.value);
    return found != entries.end() ? found->second : 0;
  };
}

void UserCalls::answer(const recording::ProbedProcess& process, const ThreadArea& thread) {
  auto& area = *reinterpret_cast<CallArea*>(thread.area.data());
  const layout::Seeding question = area.state.seeding;
  OpenCalls calls = find_open_calls(process, question, id_of_entry());
  const std::optional<uint32_t> in_pool = calls.size() > area.seeds.size()
                                              ? thread.slot.take(calls.size() * sizeof(layout::SeedFrame))
                                              : std::nullopt;
  if (!in_pool) calls.resize(std::min(calls.size(), area.seeds.size()));
  const uint32_t place = in_pool.value_or(thread.place + offsetof(CallArea, seeds));
  std::ranges::copy(calls, thread.slot.find<layout::SeedFrame>(place));
  area.state.seeding.seeds = place;
  area.state.seeding.clock = totals_.start_of_open_calls(process.start_ticks, question.clock);
  area.state.seeding.count = static_cast<uint32_t>(calls.size());
}

void UserCalls::report(std::span<const ThreadArea> live, const recording::InstrumentOutput& output) {
  const Tally tally = totals_.counted(live);
  const auto function_of = [&](uint32_t id) {
    const auto found = functions_.find(id);
    return found != functions_.end() ? &found->second : nullptr;
  };
  std::unique_lock lock = output.lock_modules();
  CallGraph graph = graph_of(tally, function_of, output.ticks_per_ns);
  lock.unlock();
  if (tally.lost != 0) {
    output.summary.probes.front().lost_table_full += tally.lost;
    output.summary.notices.push_back(error("calls.no_memory", {{"count", tally.lost}}));
  }
  double calls = 0;
  for (const CallArc& arc : graph.arcs) calls += static_cast<double>(arc.calls);
  const double clock_reads = kClockReadsPerCall + (settings_.timeline_probe != 0 ? 0.5 : 0);
  graph.overhead_ns = static_cast<uint64_t>(
      std::min(calls * clock_reads * ticks_per_clock_read() / output.ticks_per_ns, 0x1p63));
  add_tables(output.tables, graph);
}

}  // namespace

std::shared_ptr<recording::Instrument> make_user_instrument(const Request& request, bool joins_running_code) {
  return std::make_shared<UserCalls>(request, joins_running_code);
}

}  // namespace weft::calls
