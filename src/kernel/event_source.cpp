#include "kernel/event_source.h"

#include <bpf/btf.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <thread>

#include "kernel/event_writer.h"
#include "kernel/perf/perf_source.h"
#include "layout/slot_layout.h"

WEFT_BPF_OBJECT(events)

namespace weft::kernel {
namespace {

constexpr uint32_t kMostRings = 4;
constexpr uint64_t kBufferBytesPerCell = 64;
constexpr uint64_t kCellsPerPoll = 16384;
constexpr std::array<std::string_view, 5> kProgramsForFacts = {
    "sched_switch", "sched_resume", "syscalls_enter", "faults_user", "faults_kernel"};
constexpr Categories kCategoriesOfFacts = 1U << WEFT_SCHED | 1U << WEFT_SYSCALLS | 1U << WEFT_FAULTS;
// Their programs must see the end of each request that they have noted.
constexpr Categories kCategoriesThatStayAttached = 1U << WEFT_TIMERS | 1U << WEFT_BLOCK;
// A category is there if the kernel has this one of its tracepoints.
constexpr std::array<std::string_view, WEFT_CATEGORY_COUNT> kMainTracepoints = {
    "sched_switch",  "sys_enter",       "page_fault_user",  "irq_handler_entry",
    "hrtimer_start", "signal_generate", "contention_begin", "block_bio_queue"};

static_assert(offsetof(layout::ThreadState, slot) == offsetof(layout::ThreadState, tid) + sizeof(int32_t));
static_assert(offsetof(layout::RingState, begun) == offsetof(layout::RingState, head) + sizeof(uint64_t));

class KernelTracepoints {
 public:
  [[nodiscard]] bool are_known() const { return types_ != nullptr; }
  [[nodiscard]] bool has(std::string_view name) const {
    const std::string type = "btf_trace_" + std::string(name);
    return btf__find_by_name_kind(types_.get(), type.c_str(), BTF_KIND_TYPEDEF) > 0;
  }

 private:
  std::unique_ptr<btf, void (*)(btf*)> types_{btf__load_vmlinux_btf(), btf__free};
};

bool is_of_category(std::string_view program, size_t category) {
  return program.substr(0, program.find('_')) == kCategoryNames.at(category);
}

bool is_wanted(std::string_view program, Categories categories, bool serves_facts) {
  for (size_t category = 0; category < categories.size(); category++) {
    if (categories[category] && is_of_category(program, category)) return true;
  }
  return program.starts_with("always_") ||
         (serves_facts && std::ranges::count(kProgramsForFacts, program) != 0);
}

// Returns the categories that this kernel has. Only `all` may name one that it lacks.
Result<Categories> choose_programs(BpfObject& object, const SourceContext& context, Categories wanted) {
  const KernelTracepoints tracepoints;
  if (!tracepoints.are_known()) return explain_bpf_failure("BTF", errno, "");
  Categories chosen = wanted;
  for (size_t category = 0; category < wanted.size(); category++) {
    if (!wanted[category] || tracepoints.has(kMainTracepoints.at(category))) continue;
    const Error lack =
        error("kernel.category_not_available",
              {{"category", kCategoryNames.at(category)}, {"tracepoint", kMainTracepoints.at(category)}});
    if (!wanted.all()) return lack;
    context.notify(lack);
    chosen.reset(category);
  }
  for (const std::string& program : object.programs()) {
    if (!is_wanted(program, chosen, context.views != nullptr) ||
        !tracepoints.has(object.tracepoint_of(program)))
      object.leave_out(program);
  }
  return chosen;
}

weft_event_settings settings_for(const SourceContext& context, Categories categories) {
  const uint64_t size = categories.any() ? context.buffer_size.value_or(layout::kDefaultRingSize) : kPageSize;
  weft_event_settings settings{
      .categories = static_cast<uint32_t>(categories.to_ulong()),
      .ring_count = std::bit_floor(std::clamp(std::thread::hardware_concurrency(), 1U, kMostRings)),
      .cells_per_ring = static_cast<uint32_t>(std::bit_floor(size / kBufferBytesPerCell)),
      .serves_facts = context.views != nullptr};
  if (!context.slots) return settings;
  settings.slot_size = static_cast<uint32_t>(context.slots->slot_size());
  settings.identity_offset = offsetof(layout::ThreadState, tid);
  if (context.slots->ring_size != 0) settings.ring_head_offset = offsetof(layout::SlotHead, ring.head);
  return settings;
}

class EventSource final : public CategorySource {
 public:
  EventSource(const SourceContext& context, const weft_event_settings& settings, BpfObject object)
      : settings_(settings),
        object_(std::move(object)),
        writer_(context, settings.categories, EventWriter::Origin::bpf),
        readers_(settings.ring_count),
        probes_with_facts_(context.probes_with_facts) {}

  Result<void> start() {
    const size_t cells = size_t{settings_.ring_count} * settings_.cells_per_ring;
    WEFT_TRY(object_.set_constants(bytes_of(settings_)));
    WEFT_TRY(object_.set_map_entries("weft_rings", settings_.ring_count));
    WEFT_TRY(object_.set_map_entries("weft_cells", static_cast<uint32_t>(cells)));
    WEFT_TRY(object_.load());
    rings_ = WEFT_TRY(
        Mapping::shared(object_.map_descriptor("weft_rings"), 0, readers_.size() * sizeof(weft_ring)));
    cells_ = WEFT_TRY(Mapping::shared(object_.map_descriptor("weft_cells"), 0, cells * sizeof(weft_cell)));
    // The kernel has allocated all of it already. Mapped bit by bit, it would look like a leak.
    madvise(cells_.bytes().data(), cells_.bytes().size(), MADV_POPULATE_READ);
    return object_.attach();
  }

  [[nodiscard]] int views_descriptor() const { return object_.map_descriptor("weft_views"); }

  Result<Progress> poll(SourceOutput& output) override {
    if (settings_.categories == 0) return Progress{UINT64_MAX};
    writer_.define_schemas(output);
    Progress progress{UINT64_MAX};
    for (size_t index = 0; index < readers_.size(); index++) {
      progress.more_to_read |= read_ring(index, output);
      progress.complete_until_ns = std::min(progress.complete_until_ns, readers_[index].complete_until_ns);
    }
    return progress;
  }

  [[nodiscard]] Categories categories() const override { return settings_.categories; }

  Result<void> record_only(Categories wanted) override {
    const Categories attached = wanted | kCategoriesThatStayAttached;
    const Categories fresh = settings_.serves_facts != 0 ? Categories() : attached & ~attached_;
    for (size_t index = 0; index < readers_.size(); index++) {
      weft_ring& ring = ring_at(index);
      for (size_t category = 0; category < fresh.size(); category++) {
        if (fresh[category]) ring.attached_ns[category] = monotonic_ns();
      }
      __atomic_store_n(&ring.switched_off, (~wanted).to_ulong(), __ATOMIC_RELEASE);
    }
    if (settings_.serves_facts != 0) return {};
    attached_ = attached;
    return object_.attach_only([&](std::string_view program) { return is_wanted(program, attached, false); });
  }

  // While the programs go one by one, those that are left miss the others' events.
  void stop() override {
    not_shown_at_stop_ = not_shown_at_stop_.value_or(count_not_shown());
    object_.detach();
  }

  Result<void> add_totals(SourceOutput& /*output*/, SourceTotals& totals) override {
    const Categories recorded(settings_.categories);
    const NotShown not_shown = not_shown_at_stop_.value_or(count_not_shown());
    for (size_t category = 0; category < recorded.size(); category++) {
      trace::KernelTotals counted = writer_.totals_of(category, totals);
      add_losses(category, counted);
      if (category == WEFT_SCHED) counted.lost_not_shown = not_shown.switches + not_shown.wakeups;
      const uint64_t missed =
          counted.lost_table_full + counted.lost_nested + (category == WEFT_SCHED ? not_shown.switches : 0);
      if (missed != 0 && settings_.serves_facts != 0 && kCategoriesOfFacts[category])
        doubt_facts(error("kernel.facts_may_be_low", {{"count", missed}, {"category", counted.category}}),
                    totals.summary);
      if (recorded[category]) totals.summary.kernel.push_back(std::move(counted));
    }
    if (not_shown.switches + not_shown.wakeups != 0)
      totals.summary.notices.push_back(
          error("kernel.switches_not_shown", {{"count", not_shown.switches + not_shown.wakeups}}));
    return {};
  }

 private:
  // All that is older than `goal_ns` lies before the position `goal`.
  struct Reader {
    uint64_t goal = 0;
    uint64_t goal_ns = 0;
    uint64_t complete_until_ns = 0;
  };

  struct NotShown {
    uint64_t switches = 0;
    uint64_t wakeups = 0;
  };

  // The notice is also for a program that reads its facts itself.
  void doubt_facts(const Error& reason, trace::Summary& summary) const {
    summary.notices.push_back(reason);
    for (const uint32_t probe : probes_with_facts_) summary.probes.at(probe - 1).doubts.push_back(reason);
  }

  [[nodiscard]] weft_ring& ring_at(size_t index) const {
    return rings_.as<weft_ring>(index * sizeof(weft_ring));
  }

  // Returns whether to read on at once.
  bool read_ring(size_t index, SourceOutput& output) {
    weft_ring& ring = ring_at(index);
    Reader& reader = readers_[index];
    uint64_t position = ring.read;
    if (position == reader.goal) {
      reader.goal_ns = monotonic_ns();
      reader.goal = __atomic_load_n(&ring.reserved, __ATOMIC_ACQUIRE);
    }
    const uint64_t enough = std::min<uint64_t>(kCellsPerPoll, settings_.cells_per_ring / 4);
    const weft_cell* cells = &cells_.as<weft_cell>(index * settings_.cells_per_ring * sizeof(weft_cell));
    for (const uint64_t end = std::min(reader.goal, position + kCellsPerPoll); position < end; position++) {
      const weft_cell& cell = cells[position & (settings_.cells_per_ring - 1)];
      if (__atomic_load_n(&cell.published, __ATOMIC_ACQUIRE) != static_cast<uint32_t>(position + 1)) break;
      writer_.write(output, cell);
    }
    if (position == reader.goal) reader.complete_until_ns = reader.goal_ns;
    const uint64_t taken = position - ring.read;
    __atomic_store_n(&ring.read, position, __ATOMIC_RELEASE);
    return taken >= enough;
  }

  [[nodiscard]] NotShown count_not_shown() const {
    NotShown count;
    for (size_t index = 0; index < readers_.size(); index++) {
      count.switches += ring_at(index).switches_not_shown;
      count.wakeups += ring_at(index).wakeups_not_shown;
    }
    return count;
  }

  void add_losses(size_t category, trace::KernelTotals& totals) const {
    for (size_t index = 0; index < readers_.size(); index++) {
      totals.lost_ring_full += ring_at(index).lost_ring_full[category];
      totals.lost_table_full += ring_at(index).lost_table_full[category];
    }
    for (const std::string& program : object_.programs()) {
      if (is_of_category(program, category)) totals.lost_nested += object_.recursion_misses(program);
    }
  }

  weft_event_settings settings_;
  BpfObject object_;
  Categories attached_ = Categories().set();
  EventWriter writer_;
  Mapping rings_;
  Mapping cells_;
  std::vector<Reader> readers_;
  std::vector<uint32_t> probes_with_facts_;
  std::optional<NotShown> not_shown_at_stop_;
};

Result<std::unique_ptr<Source>> fall_back(const SourceContext& context, Categories categories,
                                          const Error& refusal) {
  if (!means_no_bpf(refusal) || context.views != nullptr || context.all_processes) return refusal;
  if ((categories & ~kPerfCategories).any()) {
    Error hinted = refusal;
    hinted.fields.emplace_back("without", names_of(kPerfCategories));
    return hinted;
  }
  return make_perf_source(context, categories, refusal);
}

}  // namespace

Result<std::unique_ptr<Source>> make_event_source(const SourceContext& context, Categories categories) {
  const Result<ProcessFilter*> filter = context.filter();
  if (!filter) return fall_back(context, categories, filter.error());
  BpfObject object = WEFT_TRY(BpfObject::open("events", events_object()));
  WEFT_TRY((*filter)->share_with(object));
  const Categories chosen = WEFT_TRY(choose_programs(object, context, categories));
  auto source = std::make_unique<EventSource>(context, settings_for(context, chosen), std::move(object));
  if (const Result<void> started = source->start(); !started)
    return fall_back(context, categories, started.error());
  if (context.views != nullptr) context.views->serve_through(source->views_descriptor());
  return source;
}

}  // namespace weft::kernel
