#include "features/calls/kernel_calls.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "features/calls/bpf/call_counters.h"
#include "features/calls/call_area.h"
#include "features/calls/tally.h"
#include "kernel/bpf_ring.h"
#include "kernel/probes/function_batch.h"
#include "kernel/probes/sites.h"

WEFT_BPF_OBJECT(calls)

namespace weft::calls {
namespace {

using symbols::KernelSite;

constexpr uint64_t kDefaultTimelineBuffer = 16 << 20;
// A walk over a map starts again whenever its key goes away.
constexpr size_t kMostMapSteps = 1 << 18;

static_assert(kernel::kMostBatchedSites <= WEFT_CALLED_FUNCTIONS);

struct ChosenSite {
  uint32_t probe = 0;
  KernelSite site;
};

using SiteIdentity = std::tuple<std::string, std::string, FileAddress>;

SiteIdentity identity_of(const KernelSite& site) {
  return {site.module, site.code.function, site.code.address};
}

Result<std::vector<ChosenSite>> choose_kernel_sites(const symbols::Kernel& kernel, const Request& request) {
  std::set<SiteIdentity> taken;
  for (const lang::Location& pattern : request.skipped) {
    if (!pattern.is_in_kernel()) continue;
    for (const KernelSite& site : kernel::match_functions(kernel, pattern)) taken.insert(identity_of(site));
  }
  std::vector<ChosenSite> chosen;
  for (uint32_t probe = 1; probe <= request.patterns.size(); probe++) {
    const lang::Location& pattern = request.patterns[probe - 1];
    if (!pattern.is_in_kernel()) continue;
    for (KernelSite& site : WEFT_TRY(kernel::find_sites(kernel, pattern))) {
      if (taken.insert(identity_of(site)).second) chosen.push_back({probe, std::move(site)});
    }
  }
  return chosen;
}

template <typename Key, typename Value>
std::map<Key, Value> read_map(int map) {
  std::map<Key, Value> entries;
  Key key{};
  const Key* previous = nullptr;
  for (size_t steps = 0; steps < kMostMapSteps && bpf_map_get_next_key(map, previous, &key) == 0; steps++) {
    previous = &key;
    if (Value value; bpf_map_lookup_elem(map, &key, &value) == 0) entries[key] = value;
  }
  return entries;
}

void add_open_kernel_calls(Tally& tally, const weft_call_stack& stack, uint64_t now) {
  uint64_t in_open_callee = 0;
  for (uint32_t depth = std::min<uint32_t>(stack.depth, WEFT_CALL_DEPTH); depth-- > 0;) {
    const weft_open_call& call = stack.calls[depth];
    const uint64_t duration = now - std::min<uint64_t>(now, call.started);
    const uint64_t self = duration - std::min<uint64_t>(duration, call.in_callees + in_open_callee);
    tally.add(call.caller, call.function, {0, self, call.is_outermost != 0 ? duration : 0});
    in_open_callee = duration;
  }
}

class KernelCalls final : public kernel::Source {
 public:
  KernelCalls(kernel::BpfObject object, kernel::BpfRing ring, Mapping control)
      : object_(std::move(object)), ring_(std::move(ring)), control_(std::move(control)) {}

  Result<void> start(const Request& request, const kernel::SourceContext& context, bool kprobes_only);

  Result<Progress> poll(kernel::SourceOutput& output) override;
  void stop() override;
  Result<void> add_totals(kernel::SourceOutput& output, kernel::SourceTotals& totals) override;
  void set_paused(bool paused) override { periods_.set_paused(paused, so_far()); }
  void reset() override { periods_.reset(so_far()); }
  [[nodiscard]] size_t site_count() const override { return functions_.size(); }

 private:
  struct Function {
    CalledFunction description;
    uint32_t probe = 0;
    uint32_t schema = 0;
    kernel::Attachment attachment;
  };

  [[nodiscard]] weft_call_control& control() const { return control_.as<weft_call_control>(); }
  [[nodiscard]] std::vector<bpf_insn> code_for(const char* program, size_t function) const;
  Result<void> attach_singly(symbols::Kernel& kernel, std::span<const ChosenSite> sites, bool kprobes_only);
  Result<void> attach_batch(std::span<const ChosenSite> sites, std::string_view pattern);
  void note(const ChosenSite& chosen, Result<kernel::Attachment> attached);
  [[nodiscard]] Tally so_far() const;

  kernel::BpfObject object_;
  kernel::BpfRing ring_;
  Mapping control_;
  std::vector<Function> functions_;                               // by id, from 1
  std::vector<std::pair<uint32_t, trace::SkippedSite>> skipped_;  // with their probes
  std::vector<trace::Schema> new_schemas_;
  std::optional<uint64_t> stop_ns_;
  CountedPeriods periods_;
};

std::vector<bpf_insn> KernelCalls::code_for(const char* program, size_t function) const {
  std::vector<bpf_insn> code = object_.code_of(program);
  for (bpf_insn& instruction : code) {
    if (instruction.imm == WEFT_FUNCTION_PLACEHOLDER) instruction.imm = static_cast<int32_t>(function);
  }
  return code;
}

void KernelCalls::note(const ChosenSite& chosen, Result<kernel::Attachment> attached) {
  const auto& [probe, site] = chosen;
  const symbols::CodeSite& code = site.code;
  if (attached) {
    functions_.push_back(
        {{code.function, site.module, code.address, site.size}, probe, 0, std::move(*attached)});
  } else {
    skipped_.push_back({probe, {code.function, site.module, code.address, attached.error()}});
  }
}

Result<void> KernelCalls::attach_singly(symbols::Kernel& kernel, std::span<const ChosenSite> sites,
                                        bool kprobes_only) {
  for (const ChosenSite& chosen : sites) {
    const size_t id = functions_.size() + 1;
    Result<kernel::Attachment> attached = kernel::attach_around(
        kernel, chosen.site, code_for("weft_on_entry", id), code_for("weft_on_exit", id), kprobes_only);
    if (!attached && !attached.error().name.starts_with("site.")) return attached.error();
    note(chosen, std::move(attached));
  }
  return {};
}

// The first function holds the links of all.
Result<void> KernelCalls::attach_batch(std::span<const ChosenSite> sites, std::string_view pattern) {
  kernel::FunctionBatch batch = WEFT_TRY(kernel::FunctionBatch::open(pattern, sites.size()));
  for (const ChosenSite& chosen : sites) {
    const Result<void> allowed = batch.check(chosen.site);
    if (allowed) batch.add(chosen.site);
    note(chosen, allowed ? Result<kernel::Attachment>(kernel::Attachment()) : allowed.error());
  }
  if (functions_.empty()) return {};
  WEFT_TRY(batch.attach_to_all(functions_.front().attachment, code_for("weft_on_exit", 0), true));
  return batch.attach_to_all(functions_.front().attachment, code_for("weft_on_entry", 0), false);
}

Result<void> KernelCalls::start(const Request& request, const kernel::SourceContext& context,
                                bool kprobes_only) {
  const std::unique_ptr<symbols::Kernel> kernel = WEFT_TRY(symbols::Kernel::open());
  const std::vector<ChosenSite> sites = WEFT_TRY(choose_kernel_sites(*kernel, request));
  WEFT_TRY(sites.size() <= kernel::kMostSingleSites
               ? attach_singly(*kernel, sites, kprobes_only)
               : attach_batch(sites, request.patterns[sites.back().probe - 1].text));
  for (Function& function : functions_) {
    if (!request.timeline) break;
    new_schemas_.push_back(
        call_schema(function.probe, function.description.name, function.description.module));
    function.schema = new_schemas_.back().id = context.fresh_schema_id();
  }
  if (functions_.empty() && !skipped_.empty()) return skipped_.front().second.reason;
  control().has_timeline = request.timeline ? 1 : 0;
  std::atomic_ref(control().is_active) = 1;
  return {};
}

Result<kernel::Source::Progress> KernelCalls::poll(kernel::SourceOutput& output) {
  for (const trace::Schema& schema : std::exchange(new_schemas_, {})) output.define(schema);
  return ring_.read([&](ByteView bytes) {
    const auto call = read_at<weft_finished_call>(bytes, 0);
    if (!call || call->function - 1 >= functions_.size()) return;
    const RecordHeader header{call->time_ns, functions_[call->function - 1].schema, layout::kCallRecordSize};
    std::array<uint8_t, layout::kCallRecordSize> record{};
    std::memcpy(record.data(), &header, sizeof header);
    std::memcpy(&record[layout::kCallDurationOffset], &call->duration_ns, sizeof call->duration_ns);
    output.add(call->pid, call->tid, record);
  });
}

void KernelCalls::stop() {
  std::atomic_ref(control().is_active) = 0;
  stop_ns_ = monotonic_ns();
  for (Function& function : functions_) function.attachment.links.clear();
}

Tally KernelCalls::so_far() const {
  Tally tally;
  for (const auto& [key, arc] : read_map<uint64_t, weft_arc>(object_.map_descriptor("weft_arcs"))) {
    const auto ids = std::bit_cast<weft_arc_key>(key);
    tally.add(ids.caller, ids.callee, {arc.calls, arc.self, arc.total});
  }
  const weft_call_control& counters = control();
  for (uint32_t id = 1; id <= functions_.size(); id++) {
    const weft_arc& arc = counters.without_caller[id - 1];
    tally.add(layout::kCallerNotKept, id, {arc.calls, arc.self, arc.total});
  }
  for (const auto& [tid, stack] : read_map<uint32_t, weft_call_stack>(object_.map_descriptor("weft_stacks")))
    add_open_kernel_calls(tally, stack, stop_ns_.value_or(monotonic_ns()));
  tally.doubts = {
      .unwound = counters.unwound,
      .entry_not_seen = counters.entry_not_seen - std::min(counters.entry_not_seen, counters.too_deep),
      .too_deep = counters.too_deep};
  return tally;
}

Result<void> KernelCalls::add_totals(kernel::SourceOutput& /*output*/, kernel::SourceTotals& totals) {
  const auto of_probe = [&](uint32_t probe) -> trace::ProbeTotals& {
    return totals.summary.probes.at(probe - 1);
  };
  for (const Function& function : functions_) {
    const CalledFunction& it = function.description;
    of_probe(function.probe).sites.push_back({it.name, it.module, it.address, function.attachment.method});
    for (const Descriptor& program : function.attachment.programs)
      of_probe(function.probe).lost_in_kernel += kernel::recursion_misses(program.get());
  }
  for (const auto& [probe, site] : skipped_) of_probe(probe).skipped.push_back(site);
  if (!functions_.empty()) of_probe(functions_.front().probe).lost_ring_full += control().lost_ring_full;

  const auto function_of = [&](uint32_t id) {
    return id - 1 < functions_.size() ? &functions_[id - 1].description : nullptr;
  };
  CallGraph graph = graph_of(periods_.counted(so_far()), function_of, 1);
  graph.is_in_kernel = true;
  add_tables(totals.tables, graph);
  return {};
}

}  // namespace

kernel::SourceMaker kernel_source(Request request, bool kprobes_only) {
  return [request = std::move(request),
          kprobes_only](const kernel::SourceContext& context) -> Result<std::unique_ptr<kernel::Source>> {
    const kernel::ProcessFilter& filter = *WEFT_TRY(context.filter());
    const uint32_t ring_size = kernel::BpfRing::size_for(
        request.timeline ? context.buffer_size.value_or(kDefaultTimelineBuffer) : kPageSize);
    kernel::BpfObject object = WEFT_TRY(kernel::BpfObject::open("calls", calls_object()));
    WEFT_TRY(object.set_map_entries("weft_ring", ring_size));
    WEFT_TRY(filter.share_with(object));
    WEFT_TRY(object.load());
    kernel::BpfRing ring = WEFT_TRY(kernel::BpfRing::open(object.map_descriptor("weft_ring"), ring_size));
    Mapping control = WEFT_TRY(
        Mapping::shared(object.map_descriptor(".bss"), 0, round_up(sizeof(weft_call_control), kPageSize)));
    auto source = std::make_unique<KernelCalls>(std::move(object), std::move(ring), std::move(control));
    WEFT_TRY(source->start(request, context, kprobes_only));
    return std::unique_ptr<kernel::Source>(std::move(source));
  };
}

}  // namespace weft::calls
