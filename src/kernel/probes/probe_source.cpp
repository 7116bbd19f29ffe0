#include "kernel/probes/probe_source.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

#include "kernel/probes/address_names.h"
#include "kernel/probes/attachment.h"
#include "kernel/probes/function_batch.h"
#include "kernel/probes/maps.h"
#include "kernel/probes/sites.h"
#include "lang/builtin_names.h"
#include "lang/syntax.h"

namespace weft::kernel {
namespace {

namespace ebpf = codegen::ebpf;
using symbols::KernelSite;

constexpr uint64_t kDefaultRingSize = 16 << 20;

struct KernelProbe {
  uint32_t id = 0;
  lang::Probe probe;
  std::vector<KernelSite> sites;
  std::vector<lang::CompiledSite> compiled;
  std::vector<Attachment> attachments;
  std::vector<trace::Site> covered;
  std::vector<trace::SkippedSite> skipped;
  std::optional<FunctionBatch> batch;  // if its sites are too many for a link each

  [[nodiscard]] size_t single_sites() const { return batch ? 0 : sites.size(); }

  void cover(const KernelSite& site, trace::Method method) {
    covered.push_back({site.code.function, site.module, site.code.address, method});
    if (method == trace::Method::kprobe && probe.location.at_return)
      covered.back().doubt = error("probe.kprobe_may_miss_returns");
  }
  void skip(const KernelSite& site, const Error& reason) {
    skipped.push_back({site.code.function, site.module, site.code.address, reason});
  }
};

bool names_registers(const lang::Probe& probe) {
  using Kind = lang::BuiltinName::Kind;
  return std::ranges::any_of(probe.body->dollar_names, [](const auto& used) {
    const std::optional<lang::BuiltinName> builtin = lang::find_builtin(used.first);
    return builtin &&
           (builtin->kind == Kind::reg || builtin->kind == Kind::regs || builtin->kind == Kind::rip);
  });
}

uint64_t misses_of(const KernelProbe& probe) {
  uint64_t misses = 0;
  for (const Attachment& attachment : probe.attachments)
    misses += recursion_misses(attachment.programs.front().get());
  return misses;
}

Error with_field(Error failure, ErrorField field) {
  failure.fields.push_back(std::move(field));
  return failure;
}

struct KernelPlaces {
  KernelPlaces(symbols::Kernel& kernel, std::span<const KernelSite> sites) {
    for (const KernelSite& site : sites) {
      scopes.push_back(symbols::scope_at(kernel, site));
      places.push_back({scopes.back().get(), &site.code, RuntimeAddress(site.code.address.value)});
    }
  }

  std::vector<std::unique_ptr<symbols::Scope>> scopes;
  std::vector<lang::SiteContext> places;
};

class ProbeSource : public ProbeHost {
 public:
  ProbeSource(std::unique_ptr<symbols::Kernel> kernel, ProbeMaps maps, const ProcessFilter& filter,
              bool kprobes_only)
      : kernel_(std::move(kernel)),
        names_(*kernel_),
        maps_(std::move(maps)),
        filter_(filter),
        kprobes_only_(kprobes_only) {}

  Result<void> add(uint32_t id, const lang::Probe& probe, const SourceContext& context);
  // `first` is the id of the first.
  void find_types(std::span<const lang::Probe> probes, uint32_t first, lang::Compiler& compiler);
  Result<void> start();

  Result<Progress> poll(SourceOutput& output) override;
  void stop() override;
  Result<void> add_totals(SourceOutput& output, SourceTotals& totals) override;
  [[nodiscard]] size_t site_count() const override { return covered_count_; }
  void set_paused(bool paused) override;
  void reset() override;

  Result<trace::ProbeTotals> add_probe(uint32_t id, const lang::Probe& probe, const SourceContext& context,
                                       const std::function<void()>& confirm) override;
  void remove_probe(uint32_t id) override;
  std::vector<trace::Aggregate> take_removed_tables(SourceOutput& output) override;

 private:
  [[nodiscard]] bool has_probe(uint32_t id) const {
    return std::ranges::count(probes_, id, &KernelProbe::id) != 0;
  }
  Result<void> attach_probe(KernelProbe& probe);
  Result<void> attach_singly(KernelProbe& probe, ebpf::ProgramSetup environment);
  Result<void> attach_batch(KernelProbe& probe, ebpf::ProgramSetup environment);
  Result<Attachment> attach_site(const KernelProbe& probe, const SitePrograms& work);
  void define_schemas(SourceOutput& output);

  std::unique_ptr<symbols::Kernel> kernel_;
  AddressNames names_;
  ProbeMaps maps_;
  const ProcessFilter& filter_;
  bool kprobes_only_;
  std::mutex mutex_;  // held by the main thread while it adds or removes a probe
  std::vector<KernelProbe> probes_;
  std::map<uint32_t, trace::ProbeTotals> removed_;  // their sites and their losses in the kernel
  uint64_t complete_until_ns_ = 0;
  uint32_t last_site_ = 0;
  std::vector<trace::Schema> new_schemas_;
  size_t site_count_ = 0;
  size_t covered_count_ = 0;
};

void ProbeSource::find_types(std::span<const lang::Probe> probes, uint32_t first, lang::Compiler& compiler) {
  std::list<std::vector<KernelSite>> sites;
  std::list<KernelPlaces> kept;
  std::map<uint32_t, std::span<const lang::SiteContext>> places;
  for (uint32_t id = first; id - first < probes.size(); id++) {
    const lang::Location& location = probes[id - first].location;
    if (!location.is_in_kernel() || !compiler.sets_untyped_variable(id)) continue;
    Result<std::vector<KernelSite>> found = find_sites(*kernel_, location);
    if (!found) continue;
    found->resize(std::min(found->size(), lang::kSitesAskedForTypes));
    places[id] = kept.emplace_back(*kernel_, sites.emplace_back(std::move(*found))).places;
  }
  compiler.find_types(places);
}

Result<void> ProbeSource::add(uint32_t id, const lang::Probe& probe, const SourceContext& context) {
  const lang::Location& location = probe.location;
  if (location.kind == lang::Location::Kind::tracepoint && names_registers(probe))
    return error("ebpf.no_registers", {{"location", location.text}});
  std::vector<KernelSite> sites = WEFT_TRY(find_sites(*kernel_, location));
  std::optional<FunctionBatch> batch;
  if (const size_t count = site_count_ + sites.size(); count <= kMostSingleSites) {
    site_count_ = count;
  } else if (location.kind == lang::Location::Kind::tracepoint || location.offset.value_or(0) != 0 ||
             names_registers(probe)) {
    return error("kernel.too_many_sites",
                 {{"location", location.text}, {"count", count}, {"limit", kMostSingleSites}});
  } else {
    batch = WEFT_TRY(FunctionBatch::open(location.text, count));
  }

  lang::CompiledProbe compiled = WEFT_TRY(context.compiler.compile(id, KernelPlaces(*kernel_, sites).places));
  for (trace::Schema& schema : compiled.new_schemas) {
    names_.define(schema);
    new_schemas_.push_back(std::move(schema));
  }
  for (const lang::CompiledSite& site : compiled.sites)
    WEFT_TRY(maps_.provide_for(site.program, context.buffer_size.value_or(kDefaultRingSize)));
  if (location.at_return) WEFT_TRY(maps_.provide_for_calls());
  if (probe.needs.symbols && kernel_->hides_addresses()) context.notify(error("kernel.addresses_hidden"));
  probes_.push_back({id, probe, std::move(sites), std::move(compiled.sites)});
  probes_.back().batch = std::move(batch);
  return {};
}

// The kprobe that was added last runs first, and it must see the return address before a kretprobe replaces
// it.
Result<void> ProbeSource::start() {
  std::ranges::stable_partition(probes_, [](const KernelProbe& it) { return it.probe.location.at_return; });
  for (KernelProbe& probe : probes_) {
    const Result<void> attached = attach_probe(probe);
    if (!attached) return with_field(attached.error(), {"location", probe.probe.location.text});
  }
  std::atomic_ref(maps_.control().is_active) = 1;
  return {};
}

Result<void> ProbeSource::attach_probe(KernelProbe& probe) {
  ebpf::ProgramSetup environment = maps_.environment();
  environment.finder_of_ids = filter_.finder_of_ids();
  environment.task_test = filter_.test_of_ids();
  uint32_t frame_size = 0;
  for (const lang::CompiledSite& site : probe.compiled) {
    frame_size = std::max(frame_size, WEFT_TRY(ebpf::frame_size(site.program)));
    if (site.on_entry) frame_size = std::max(frame_size, WEFT_TRY(ebpf::frame_size(*site.on_entry)));
  }
  const Descriptor frames = WEFT_TRY(
      ProbeMaps::create_frames(frame_size, kFramesPerSite * std::max<size_t>(1, probe.single_sites())));
  environment.frames = frames.get();
  WEFT_TRY(probe.batch ? attach_batch(probe, environment) : attach_singly(probe, environment));
  covered_count_ += probe.covered.size();
  if (!probe.covered.empty()) return {};
  const trace::SkippedSite& first = probe.skipped.front();
  if (first.reason.name != "site.kernel_refused") return first.reason;
  return with_field(first.reason, {"nearest", nearest_functions(*kernel_, first.function)});
}

Result<void> ProbeSource::attach_singly(KernelProbe& probe, ebpf::ProgramSetup environment) {
  const bool needs_kprobe = kprobes_only_ || names_registers(probe.probe);
  for (uint32_t index = 0; index < probe.sites.size(); index++) {
    const KernelSite& site = probe.sites[index];
    environment.frame = kFramesPerSite * index;
    environment.site = ++last_site_;
    Result<Attachment> attached = attach_site(
        probe, {site, probe.compiled[index], probe.probe.location.at_return, needs_kprobe, environment});
    if (attached) {
      probe.cover(site, attached->method);
      probe.attachments.push_back(std::move(*attached));
    } else if (attached.error().name.starts_with("site.")) {
      probe.skip(site, attached.error());
    } else {
      return attached.error();
    }
  }
  return {};
}

// The sites can share their frames, since a CPU runs one kprobe's program at a time.
Result<void> ProbeSource::attach_batch(KernelProbe& probe, ebpf::ProgramSetup environment) {
  const bool at_return = probe.probe.location.at_return;
  std::vector<std::vector<bpf_insn>> mains;
  std::vector<std::vector<bpf_insn>> entries;
  for (size_t index = 0; index < probe.sites.size(); index++) {
    const KernelSite& site = probe.sites[index];
    if (const Result<void> allowed = probe.batch->check(site); !allowed) {
      probe.skip(site, allowed.error());
      continue;
    }
    environment.site = ++last_site_;
    KprobePrograms code =
        WEFT_TRY(compile_for_kprobe({site, probe.compiled[index], at_return, true, environment}));
    mains.push_back(std::move(code.main));
    entries.push_back(std::move(code.on_entry));
    probe.batch->add(site);
    probe.cover(site, trace::Method::kprobe);
  }
  if (mains.empty()) return {};
  Attachment& attachment = probe.attachments.emplace_back();
  WEFT_TRY(probe.batch->attach_to_each(attachment, mains, at_return));
  return at_return ? probe.batch->attach_to_each(attachment, entries, false) : Result<void>();
}

Result<Attachment> ProbeSource::attach_site(const KernelProbe& probe, const SitePrograms& work) {
  const bool takes_locks =
      probe.probe.needs.events || probe.probe.needs.keyed_tables || !work.compiled.program.maps.empty();
  if (is_inside_spin_lock(work.site) && (work.at_return || (takes_locks && site_count_ > 1)))
    return error("site.kernel_lock", {{"function", work.site.code.function}});
  return attach(*kernel_, work);
}

void ProbeSource::define_schemas(SourceOutput& output) {
  for (const trace::Schema& schema : std::exchange(new_schemas_, {})) output.define(schema);
}

Result<trace::ProbeTotals> ProbeSource::add_probe(uint32_t id, const lang::Probe& probe,
                                                  const SourceContext& context,
                                                  const std::function<void()>& confirm) {
  const std::scoped_lock lock(mutex_);
  const size_t sites_before = site_count_;
  const size_t schemas_before = new_schemas_.size();
  const size_t maps_before = maps_.map_count();
  find_types({&probe, 1}, id, context.compiler);
  Result<void> added = add(id, probe, context);
  if (added) added = attach_probe(probes_.back());
  if (added) {
    confirm();
    return trace::ProbeTotals{
        .probe = id, .sites = probes_.back().covered, .skipped = probes_.back().skipped};
  }
  std::erase_if(probes_, [&](const KernelProbe& it) { return it.id == id; });
  site_count_ = sites_before;
  new_schemas_.resize(schemas_before);
  maps_.keep_maps_below(maps_before);
  if (!removed_.contains(id)) maps_.take_tables([&](uint32_t owner) { return owner == id; });
  return with_field(added.error(), {"location", probe.location.text});
}

void ProbeSource::remove_probe(uint32_t id) {
  std::vector<Attachment> attachments;  // to close them takes long, so that is done without the lock
  const std::scoped_lock lock(mutex_);
  const auto probe = std::ranges::find(probes_, id, &KernelProbe::id);
  if (probe == probes_.end()) return;
  trace::ProbeTotals& remains = removed_[id];
  remains.lost_in_kernel += misses_of(*probe);
  remains.sites = std::move(probe->covered);
  remains.skipped = std::move(probe->skipped);
  attachments = std::move(probe->attachments);
  site_count_ -= probe->single_sites();
  probes_.erase(probe);
}

std::vector<trace::Aggregate> ProbeSource::take_removed_tables(SourceOutput& output) {
  const std::scoped_lock lock(mutex_);
  define_schemas(output);
  std::vector<trace::Aggregate> aggregates = maps_.take_tables([&](uint32_t id) { return !has_probe(id); });
  for (trace::Aggregate& aggregate : aggregates) {
    for (trace::AggregateRow& row : aggregate.rows) names_.prepare(row.key, output);
  }
  return aggregates;
}

void ProbeSource::set_paused(bool paused) {
  const std::scoped_lock lock(mutex_);
  // A call that ended meanwhile must not lend its entry to one that began meanwhile.
  paused ? void(std::atomic_ref(maps_.control().pauses)++) : maps_.forget_calls();
  std::atomic_ref(maps_.control().is_active) =
      paused || std::atomic_ref(maps_.control().stop_wanted) != 0 ? 0 : 1;
}

void ProbeSource::reset() {
  const std::scoped_lock lock(mutex_);
  maps_.empty_tables();
}

Result<Source::Progress> ProbeSource::poll(SourceOutput& output) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Progress{complete_until_ns_};
  define_schemas(output);
  Progress progress = maps_.read_events([&](ebpf::EventPrefix thread, Bytes& record) {
    names_.prepare(record, output);
    output.add(thread.pid, thread.tid, record);
  });
  complete_until_ns_ = std::min(progress.complete_until_ns, monotonic_ns());
  progress.wants_to_stop = std::atomic_ref(maps_.control().stop_wanted) != 0;
  return progress;
}

void ProbeSource::stop() {
  std::atomic_ref(maps_.control().is_active) = 0;
  for (KernelProbe& probe : probes_)
    for (Attachment& attachment : probe.attachments) attachment.links.clear();
}

Result<void> ProbeSource::add_totals(SourceOutput& output, SourceTotals& totals) {
  const std::scoped_lock lock(mutex_);
  define_schemas(output);
  std::vector<trace::Aggregate> aggregates = WEFT_TRY(maps_.read_tables());
  for (trace::Aggregate& aggregate : aggregates) {
    for (trace::AggregateRow& row : aggregate.rows) names_.prepare(row.key, output);
    for (trace::ProbeTotals& total : totals.summary.probes) {
      if (total.probe == aggregate.aggregation.probe) total.lost_table_full += aggregate.dropped;
    }
    totals.aggregates.push_back(std::move(aggregate));
  }
  std::ranges::move(maps_.read_maps(), std::back_inserter(totals.maps));
  for (trace::ProbeTotals& total : totals.summary.probes) {
    const auto probe = std::ranges::find(probes_, total.probe, &KernelProbe::id);
    const auto removed = removed_.find(total.probe);
    if (probe == probes_.end() && removed == removed_.end()) continue;
    const ebpf::MapCounters& counters = maps_.control().probes[total.probe];
    total.lost_ring_full += counters.lost_ring_full;
    total.faults += counters.faults;
    total.lost_table_full += counters.lost_entries;
    total.lost_in_kernel += counters.lost_returns;
    if (removed != removed_.end()) total.lost_in_kernel += removed->second.lost_in_kernel;
    if (probe != probes_.end()) total.lost_in_kernel += misses_of(*probe);
    total.sites = probe != probes_.end() ? probe->covered : removed->second.sites;
    total.skipped = probe != probes_.end() ? probe->skipped : removed->second.skipped;
  }
  return {};
}

}  // namespace

SourceMaker probe_source(std::vector<lang::Probe> probes, bool kprobes_only) {
  return [probes = std::move(probes),
          kprobes_only](const SourceContext& context) -> Result<std::unique_ptr<Source>> {
    const ProcessFilter* filter = WEFT_TRY(context.filter());
    std::unique_ptr<symbols::Kernel> kernel = WEFT_TRY(symbols::Kernel::open());
    ProbeMaps maps = WEFT_TRY(ProbeMaps::create());
    auto source = std::make_unique<ProbeSource>(std::move(kernel), std::move(maps), *filter, kprobes_only);
    source->find_types(probes, 1, context.compiler);
    for (uint32_t id = 1; id <= probes.size(); id++)
      if (probes[id - 1].location.is_in_kernel()) WEFT_TRY(source->add(id, probes[id - 1], context));
    WEFT_TRY(source->start());
    return std::unique_ptr<Source>(std::move(source));
  };
}

}  // namespace weft::kernel
