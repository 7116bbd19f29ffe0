#include "recording/watch/watches.h"

#include <algorithm>

#include "lang/limits.h"
#include "process/proc_files.h"
#include "stacks/callers.h"
#include "trace/aggregate_rows.h"
#include "trace/records.h"

namespace weft::recording {
namespace {

constexpr size_t kDebugRegisters = 4;
constexpr size_t kMostWatchEntries = 1 << 20;
constexpr uint64_t kLookForEndNs = 100'000'000;

bool reads(const ir::Program& program, ir::Op op, std::optional<uint32_t> index = std::nullopt) {
  return std::ranges::any_of(program.instructions, [&](const ir::Instruction& it) {
    return it.op == op && it.index == index.value_or(it.index);
  });
}

bool reads_stack(const ir::Program& program) {
  return reads(program, ir::Op::put_stack) || reads(program, ir::Op::get_local, lang::kWatchCaller);
}

class SymbolsTo final : public trace::Sink {
 public:
  explicit SymbolsTo(kernel::SourceOutput& output) : output_(output) {}

  Result<void> accept(const trace::Item& item) override {
    output_.name(std::get<trace::Symbol>(item));
    return {};
  }
  Result<void> finish() override { return {}; }

 private:
  kernel::SourceOutput& output_;
};

}  // namespace

Result<void> Watches::add(Place place, lang::CompiledProbe compiled) {
  std::erase_if(started_, [](const std::weak_ptr<Watch>& it) { return it.expired(); });
  std::set<uint32_t> probes = {place.probe};
  for (const auto& other : added_) probes.insert(other->place.probe);
  for (const auto& it : started_) {
    if (const auto other = it.lock(); other && !other->is_removed) probes.insert(other->place.probe);
  }
  if (probes.size() > kDebugRegisters) return error("watch.too_many", {{"location", place.location}});
  auto watch = std::make_shared<Watch>(std::move(place), std::move(compiled));
  const Place& it = watch->place;
  WEFT_TRY(watch->point.open({it.location, it.pid, it.address, it.size,
                              reads_stack(watch->compiled.sites[0].program), options_.follow,
                              !options_.has_one_process() && options_.command.empty()}));
  added_.push_back(std::move(watch));
  return {};
}

bool Watches::start() {
  for (const std::shared_ptr<Watch>& watch : added_) {
    watch->point.start();
    started_.push_back(watch);
    for_collector_.post(watch);
  }
  return !std::exchange(added_, {}).empty();
}

void Watches::withdraw(uint32_t probe) {
  std::erase_if(added_, [&](const auto& watch) { return watch->place.probe == probe; });
}

void Watches::remove(uint32_t probe) {
  for (const std::weak_ptr<Watch>& it : started_) {
    const std::shared_ptr<Watch> watch = it.lock();
    if (!watch || watch->place.probe != probe) continue;
    watch->point.stop();
    watch->is_removed = true;
  }
}

void Watches::take_started(kernel::SourceOutput& output) {
  for (std::shared_ptr<Watch>& watch : for_collector_.take_all()) {
    for (const trace::Schema& schema : watch->compiled.new_schemas) {
      address_fields_[schema.id] = trace::address_fields(schema);
      output.define(schema);
    }
    for (const trace::Aggregation& aggregation : watch->compiled.new_aggregations) tables_.add({aggregation});
    for (const ir::MapShape& shape : watch->compiled.sites[0].program.maps) maps_[shape.id] = shape;
    counts_[watch->place.probe].doubtful_threads += watch->point.doubtful_threads();
    watches_.push_back(std::move(watch));
  }
}

ir::Machine& Watches::machine_at(const Watch& watch, const WatchHit& hit, trace::AddressSpaceId space) {
  using ir::Builtin;
  const ir::Program& program = watch.compiled.sites[0].program;
  const WatchHit::Thread& thread = *hit.thread;
  ir::Machine& machine = machines_[thread.pid];
  machine.most_entries = kMostWatchEntries;
  machine.ticks = hit.time_ns;
  std::array<uint64_t, 2> name{};
  if (reads(program, ir::Op::read_builtin, static_cast<uint32_t>(Builtin::name_low)))
    process::read_thread_name(thread.pid, thread.tid)
        .copy(reinterpret_cast<char*>(name.data()), sizeof name - 1);
  machine.builtins = {{Builtin::pid, thread.pid},        {Builtin::tid, thread.tid},
                      {Builtin::cpu, hit.cpu},           {Builtin::steady_ns, hit.time_ns},
                      {Builtin::pauses, pauses_.size()}, {Builtin::name_low, name[0]},
                      {Builtin::name_high, name[1]}};
  machine.callers.clear();
  if (reads_stack(program)) {
    const auto lock = symbolizer_.lock_modules();
    stacks::Unwinder unwinder(thread.stack, thread.registers.rsp, thread.registers);
    const stacks::AddressSpace& code = symbolizer_.space(space);
    machine.stack_is_cut = !stacks::add_callers(unwinder, code, code.rule_at(unwinder.address()),
                                                lang::kMaxStackDepth, machine.callers);
  }
  machine.locals[lang::kWatchOld] = hit.old.value_or(0);
  machine.locals[lang::kWatchHasOld] = hit.old ? 1 : 0;
  machine.locals[lang::kWatchNew] = hit.value.value_or(0);
  machine.locals[lang::kWatchHasNew] = hit.value ? 1 : 0;
  machine.locals[lang::kWatchPlace] = thread.registers.rip;
  machine.locals[lang::kWatchCaller] = machine.callers.empty() ? 0 : machine.callers.front();
  return machine;
}

Result<void> Watches::run(const Watch& watch, const WatchHit& hit, kernel::SourceOutput& output) {
  const auto covers = [&](const auto& pause) {
    return pause.first <= hit.time_ns && hit.time_ns < pause.second;
  };
  if (wants_to_stop_ || std::ranges::any_of(pauses_, covers)) return {};
  const ir::Program& program = watch.compiled.sites[0].program;
  const trace::AddressSpaceId space = watch.place.spaces->latest();
  ir::Effects effects = ir::interpret(program, machine_at(watch, hit, space));
  SymbolsTo symbols(output);
  for (const Bytes& record : effects.events) {
    WEFT_TRY(
        symbolizer_.name_addresses(space, record, address_fields_[trace::frame_of(record).schema], symbols));
    output.add_in_space(hit.thread->pid, hit.thread->tid, space, record);
  }
  for (ir::AggregateUpdate& update : effects.updates) {
    const trace::Aggregation& aggregation =
        *std::ranges::find(program.aggregations, update.schema, &trace::Aggregation::schema);
    if (!update.key.empty())
      WEFT_TRY(symbolizer_.name_addresses(space, update.key, address_fields_[update.schema], symbols));
    trace::AggregateRow row = row_of_one_hit(aggregation, update.value, update.bucket);
    row.space = space;
    row.key = std::move(update.key);
    tables_.add({aggregation, {std::move(row)}});
  }
  counts_[watch.place.probe].faults += effects.faults;
  counts_[watch.place.probe].lost_entries += effects.lost_entries;
  wants_to_stop_ |= effects.stopped;
  return {};
}

Result<kernel::Source::Progress> Watches::poll(kernel::SourceOutput& output) {
  const uint64_t now = monotonic_ns();
  take_started(output);
  Progress progress{now - kernel::kPerfWritingMarginNs};
  std::erase_if(watches_, [&](const std::shared_ptr<Watch>& watch) {
    const bool looks = now >= watch->next_look_ns;
    if (looks) watch->next_look_ns = now + kLookForEndNs;
    const bool is_last = is_stopped_ || watch->is_removed || (looks && !watch->point.has_live_thread());
    for (WatchHit& hit : watch->point.poll(is_last)) settled_.emplace_back(watch, std::move(hit));
    if (is_last) counts_[watch->place.probe].lost += watch->point.lost();
    if (!is_last)
      progress.complete_until_ns = std::min(progress.complete_until_ns, watch->point.complete_until_ns());
    return is_last;
  });
  // One watchpoint's hits can settle later than another's, and their probes may share variables.
  std::ranges::stable_sort(settled_, {}, [](const auto& it) { return it.second.time_ns; });
  for (; !settled_.empty() &&
         (watches_.empty() || settled_.front().second.time_ns <= progress.complete_until_ns);
       settled_.pop_front())
    WEFT_TRY(run(*settled_.front().first, settled_.front().second, output));
  progress.wants_to_stop = wants_to_stop_;
  return progress;
}

void Watches::stop() {
  is_stopped_ = true;
  for (const auto& watch : watches_) watch->point.stop();
}

void Watches::set_paused(bool paused) {
  if (paused) return pauses_.push_back({monotonic_ns(), UINT64_MAX});
  if (!pauses_.empty()) pauses_.back().second = monotonic_ns();
}

Result<void> Watches::add_totals(kernel::SourceOutput& output, kernel::SourceTotals& totals) {
  take_started(output);
  std::map<uint32_t, Counts> counts = counts_;
  for (const auto& watch : watches_) counts[watch->place.probe].lost += watch->point.lost();
  for (trace::Aggregate& aggregate : TableTotals(tables_).take()) {
    counts[aggregate.aggregation.probe].lost_entries += aggregate.dropped;
    totals.aggregates.push_back(std::move(aggregate));
  }
  for (const auto& [id, it] : counts) {
    trace::ProbeTotals& probe = totals.summary.probes.at(id - 1);
    probe.lost_ring_full += it.lost;
    probe.lost_table_full += it.lost_entries;
    probe.faults += it.faults;
    if (it.doubtful_threads != 0)
      probe.doubts.push_back(error("profile.threads_missed", {{"threads", it.doubtful_threads}}));
  }
  for (const auto& [id, shape] : maps_) {
    ir::MapContents& contents = totals.maps.emplace_back(ir::MapContents{shape});
    for (const auto& [pid, machine] : machines_) {
      for (const auto& [key, value] : machine.maps) {
        if (read_at<EntryHeader>(key, 0)->map == id)
          contents.add(pid, key, value, {monotonic_ns(), pauses_.size()});
      }
    }
  }
  return {};
}

}  // namespace weft::recording
