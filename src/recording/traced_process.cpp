#include "recording/traced_process.h"

#include <fcntl.h>
#include <link.h>

#include <algorithm>
#include <cmath>

#include "layout/kernel_window.h"
#include "layout/return_sites.h"
#include "layout/slot_layout.h"
#include "process/memory.h"
#include "process/memory_cap.h"
#include "process/plan_parts.h"
#include "recording/image_list.h"
#include "recording/kernel_facts.h"

namespace weft::recording {
namespace {

bool is_empty(const layout::Plan& plan) {
  return plan.contents.empty() && plan.unloaded.empty() && plan.removed.empty();
}

}  // namespace

TracedProcess::TracedProcess(RecordingContext& context, process::TargetId id, int32_t pid, Origin origin,
                             std::function<Result<void>()> on_first_plan, Role role)
    : context_(context),
      id_(id),
      pid_(pid),
      origin_(origin),
      role_(role),
      on_first_plan_(std::move(on_first_plan)),
      spaces_(std::make_shared<SpaceLog>(context.symbolizer.new_space())),
      placer_(context, id, pid, images_, spaces_),
      code_space_(pid, context.environment()) {}

Result<void> TracedProcess::start(const TracedProcess* parent) {
  if (parent != nullptr && !parent->header_.bytes().empty()) {
    const auto& variables = parent->header().variables;
    inherited_variables_.assign(variables.begin() + layout::kFirstUserVariable, variables.end());
  }
  WEFT_TRY(rescan());
  // A process that is found as it starts may still be loading its libraries.
  const bool is_relocated = origin_ != Origin::attached || loader_is_done();
  const auto is_c_library = [](const ProbedImage& image) {
    return symbols::module_matches(image.loaded().module(), "libc");
  };
  if (origin_ == Origin::attached && is_relocated && std::ranges::none_of(*images_, is_c_library))
    WEFT_TRY(rescan());
  if (origin_ != Origin::executed) return probe_fresh_images(is_relocated);
  const symbols::Image& first = images_->front().loaded().image;
  const bool has_loader = !first.is_executable || !first.module->interpreter().empty();
  if (add_loader_hook() && has_loader) {
    WEFT_TRY(install());
    const auto is_hooked = [](const ProbedImage& image) { return image.has_hook(Hook::Kind::libraries); };
    if (std::ranges::any_of(*images_, is_hooked)) return {};
  }
  return probe_fresh_images(false);
}

Result<void> TracedProcess::on_libraries_changed() {
  if (!has_probes_ && !loader_is_done()) return {};
  WEFT_TRY(rescan());
  // At start-up the loader calls its hook after it has relocated; in dlopen, before.
  return probe_fresh_images(!has_probes_);
}

bool TracedProcess::loader_is_done() const {
  const Result<process::Memory> memory = process::Memory::open(pid_);
  for (const ProbedImage& image : *images_) {
    const LoadedImage& loaded = image.loaded();
    if (!memory || !loader_hook_in(loaded)) continue;
    // musl exports no such symbol, and calls the hook only when it is done.
    if (const std::optional<FileAddress> list = loaded.module().find_symbol("_r_debug")) {
      const std::optional<r_debug> state = memory->read_value<r_debug>(loaded.image.bias.to_runtime(*list));
      return !state || (state->r_map != nullptr && state->r_state == r_debug::RT_CONSISTENT);
    }
  }
  return true;
}

bool TracedProcess::libraries_matter() const {
  const auto reaches_libraries = [](const lang::Probe& probe) {
    return probe.needs.symbols || probe.is_built_in ||
           probe.location.kind == lang::Location::Kind::function_return;
  };
  // The stack at a death may be in any library.
  return context_.options.flight || !placer_.all_are_in_executable() || placer_.has_frames() ||
         std::ranges::any_of(context_.probes.all(), reaches_libraries);
}

EntryOfProbe TracedProcess::entries() const {
  return [this](uint32_t probe) { return context_.probes.entry_of(probe); };
}

Result<void> TracedProcess::rescan() {
  const auto forget = [&](const ProbedImage& old) { forget_image(old); };
  std::vector<LoadedImage> current = WEFT_TRY(context_.finder.images_of(pid_));
  if (!has_probes_) WEFT_TRY(stacks::refuse_go_program(current.front().module()));

  has_own_list_ = true;
  std::list<ProbedImage>& images = images_.edit();
  trace::AddressSpaceId space = spaces_->latest();
  for (LoadedImage& image : drop_unloaded_images(images, std::move(current), forget)) {
    space = context_.symbolizer.add_image(space, image);
    note_stale_probes(image);
    // The executable comes first, even if the loader was run by name and has mapped it since.
    const bool is_executable = image.image.is_executable;
    const LoadedImage* kept =
        &images.emplace(is_executable ? images.begin() : images.end(), std::move(image))->loaded();
    unbound_.insert(is_executable ? unbound_.begin() : unbound_.end(), kept);
    if (has_unwind_tables_) without_unwind_table_.push_back(kept);
  }
  want_unwind_tables();
  return space != spaces_->latest() ? enter_space(space) : Result<void>();
}

void TracedProcess::want_unwind_tables() {
  const auto needs_stacks = [](const lang::Probe& probe) { return probe.needs.stacks; };
  if (has_unwind_tables_ || std::ranges::none_of(context_.probes.all(), needs_stacks)) return;
  has_unwind_tables_ = true;
  for (const ProbedImage& image : *images_) without_unwind_table_.push_back(&image.loaded());
}

void TracedProcess::add_renaming_hooks() {
  const auto reads_names = [](const lang::Probe& it) {
    return it.needs.thread_names && !it.location.is_in_kernel();
  };
  if (std::ranges::none_of(context_.probes.all(), reads_names)) return;
  for (ProbedImage& image : images_.edit()) {
    if (image.has_hook(Hook::Kind::renaming)) continue;
    for (const Hook& hook : renaming_hooks_in(image.loaded())) image.add_hook(hook);
  }
}

bool TracedProcess::add_loader_hook() {
  has_loader_hook_ = true;
  bool found = false;
  for (ProbedImage& image : images_.edit()) {
    const std::optional<Hook> hook = loader_hook_in(image.loaded());
    if (hook) image.add_hook(*hook);
    found |= hook.has_value();
  }
  return found;
}

// A library that had to be read from memory lacks most names, which may be why a probe does not match.
Result<void> TracedProcess::bind(std::span<const LoadedImage* const> fresh, ProbePlacer::Occasion occasion) {
  Result<void> bound = placer_.bind(fresh, occasion);
  for (const LoadedImage* image : fresh) {
    if (!image->why_from_memory) continue;
    if (!bound) context_.options.notify(*image->why_from_memory);
    if (bound && libraries_matter()) context_.omissions.add_notice(*image->why_from_memory);
  }
  return bound;
}

Result<void> TracedProcess::probe_fresh_images(bool relocated) {
  const std::vector<const LoadedImage*> fresh = std::exchange(unbound_, {});
  const bool is_first = on_first_plan_ && !has_probes_;
  for (ProbedImage& image : images_.edit()) {
    if (std::ranges::find(fresh, &image.loaded()) == fresh.end()) continue;
    for (const Hook& hook : safety_hooks_in(image.loaded(), pid_)) image.add_hook(hook);
  }
  compile_stale_probes(fresh);
  WEFT_TRY(bind(fresh,
                {is_first && role_ != Role::wrapper, relocated, origin_ == Origin::forked && !has_probes_}));
  add_renaming_hooks();
  const bool watches_loader =
      !has_probes_ && origin_ != Origin::executed && (libraries_matter() || !relocated);
  if (watches_loader) add_loader_hook();
  WEFT_TRY(install(is_first));
  WEFT_TRY(prepare_common_area(fresh));
  context_.start_watches();

  if (!std::exchange(has_probes_, true)) {
    // For a library that came before the loader's hook was in place. No thread waits for weft yet.
    if (origin_ == Origin::attached && watches_loader) WEFT_TRY(on_libraries_changed());
    WEFT_TRY(share());
    WEFT_TRY(warm_pool());
    start_ticks_ = read_ticks();
    Result<void> shown = context_.options.shows_kernel_facts ? show_kernel_facts() : Result<void>();
    if (!shown && is_first) return shown;
    if (!shown && shown.error().name != "target.ended") context_.omissions.add_notice(shown.error());
    header().ns_per_tick = static_cast<uint64_t>(std::ldexp(1 / context_.clock.ticks_per_ns(), 32));
    follow_clock(header());
    header().events_left = static_cast<int64_t>(context_.options.event_limit.value_or(0));
    std::ranges::copy(inherited_variables_, header().variables.begin() + layout::kFirstUserVariable);
    std::atomic_ref(header().paused).store(context_.omissions.is_paused() ? layout::kPausedByUser : 0);
    if (context_.options.instrument && origin_ == Origin::attached)
      context_.options.instrument->join(as_probed_process());
  }
  return {};
}

Result<layout::Plan> TracedProcess::make_plan(CodeSpace& space, std::vector<UnwindTables::Table>& tables) {
  layout::Plan plan;
  unloaded_.add_to(plan);
  for (ProbedImage& image : images_.edit()) WEFT_TRY(image.plan(space, plan, entries()));
  for (const LoadedImage* image : without_unwind_table_)
    tables.push_back(WEFT_TRY(UnwindTables::plan(*image, context_.unwind_tables.of(*image), space, plan)));
  space.trim_regions(plan);
  return plan;
}

Result<void> TracedProcess::install(bool holds_first_probes, bool takes_tables) {
  std::vector<layout::DetourId> in_use;
  const auto attempt = [&](bool is_first_attempt) -> Result<void> {
    CodeSpace space = code_space_;
    std::vector<UnwindTables::Table> tables;
    layout::Plan plan = WEFT_TRY(make_plan(space, tables));
    if (holds_first_probes) {
      for (const ProbedImage& image : *images_) image.report(context_.coverage);
    }
    if (holds_first_probes && is_first_attempt) {
      if (role_ != Role::wrapper) WEFT_TRY(context_.coverage.check_none_is_void());
      WEFT_TRY(on_first_plan_());
    }
    if (!is_empty(plan) || takes_tables) {
      WEFT_TRY(share(process::memory_for(plan)));
      process::Apply request{.target = id_, .plan = std::move(plan), .needs_pool = needs_pool()};
      if (takes_tables) request.takes_tables = context_.probes.tables().extent();
      in_use = WEFT_TRY(process::apply_in_parts(context_.keeper, std::move(request), !has_probes_));
      for (const UnwindTables::Table& table : tables) unwind_tables_.publish(table, header(), space);
    }
    code_space_ = std::move(space);
    return {};
  };

  Result<void> outcome = retry_while_address_is_taken(attempt);
  // Any step can fail in a process that is being killed, and that says nothing about its sites.
  if (!outcome && !holds_first_probes && outcome.error().name != "keeper.died" && process::is_dying(pid_))
    outcome = error("target.ended", {{"pid", pid_}});
  for (ProbedImage& image : images_.edit()) {
    if (!outcome) {
      if (outcome.error().name != "target.ended") image.abandon(outcome.error(), context_.coverage);
      continue;
    }
    if (!holds_first_probes) image.report(context_.coverage);
    for (Error& reason : image.reasons_for_traps()) context_.omissions.add_notice(std::move(reason));
    for (const Error& doubt : image.doubts()) context_.omissions.add_doubt(doubt);
    image.commit();
    image.release_code(code_space_, in_use);
  }
  without_unwind_table_.clear();
  if (outcome) unloaded_.release(code_space_);
  return outcome;
}

// A plain count or histogram has all that it needs in the slot.
bool TracedProcess::needs_pool() const {
  const auto needs_pages = [](const lang::Probe& it) {
    return (it.needs.events || it.needs.keyed_tables) && it.location.runs_in_process();
  };
  const auto is_keyed = [](const auto& table) { return table.second.keyed; };
  return context_.options.instrument || placer_.has_frames() || needs_return_sites() ||
         context_.probes.has_shared_maps() || context_.probes.size() >= layout::kProbesInSlot ||
         context_.probes.tables().extent() > context_.geometry.totals_in_slot ||
         std::ranges::any_of(context_.probes.all(), needs_pages) ||
         std::ranges::any_of(context_.probes.tables().places(), is_keyed);
}

bool TracedProcess::fills_rings() const {
  return std::ranges::any_of(context_.probes.all(), [](const lang::Probe& it) {
    return it.needs.events && it.location.runs_in_process();
  });
}

// Not for each of many processes, most of which will never need those pages.
Result<void> TracedProcess::warm_pool() {
  const Options& options = context_.options;
  for (bool has_more = fills_rings() && !options.ring_size && options.has_one_process(); has_more;)
    has_more = WEFT_TRY(context_.keeper.ask(process::WarmPool{id_})).at(0) != 0;
  return {};
}

Result<void> TracedProcess::share(uint64_t code_size) {
  if (!header_.bytes().empty()) return {};
  const Options& options = context_.options;
  const process::Share request{id_,
                               context_.geometry,
                               fills_rings() && options.ring_size,
                               options.wait_when_full,
                               options.memory_limit,
                               options.ring_size.value_or(0),
                               code_size + (options.shows_kernel_facts ? layout::kWindowSize : 0),
                               needs_pool(),
                               options.instrument ? options.instrument->inherited_common_from() : 0};
  return open_shared_memory(WEFT_TRY(context_.keeper.ask(request)).at(0));
}

Result<void> TracedProcess::open_shared_memory(uint64_t keepers_descriptor) {
  const auto file = std::make_shared<Descriptor>(WEFT_TRY(Descriptor::open(
      process::proc_path(context_.keeper.pid(), "fd/" + std::to_string(keepers_descriptor)), O_RDWR)));
  header_ = WEFT_TRY(Mapping::shared(file->get(), 0, layout::kSharedHeaderSize));
  shared_file_ = file;
  context_.collector.post(TargetShared{id_, file, spaces_});
  return {};
}

Result<void> TracedProcess::prepare_common_area(std::span<const LoadedImage* const> fresh) {
  const uint64_t size = context_.geometry.common_area_size;
  if (size == 0 || fresh.empty()) return {};
  WEFT_TRY(share());
  const Mapping area = WEFT_TRY(Mapping::shared(shared_file_->get(), layout::kSharedHeaderSize, size));
  context_.options.instrument->prepare_common_area(area.bytes(), fresh);
  return {};
}

Result<void> TracedProcess::show_kernel_facts() {
  const Descriptor view = WEFT_TRY(kernel::ProcessViews::create());
  process::ShowKernelView request{id_, view.get()};
  for (const ProbedImage& image : *images_) {
    if (const std::optional<RuntimeAddress> window = window_in(image.loaded().image))
      request.windows.push_back(*window);
  }
  WEFT_TRY(context_.keeper.ask(request));
  return context_.kernel.views().publish(pid_, id_, view);
}

void TracedProcess::on_return_site_wanted(RuntimeAddress address) {
  // The probe that asked may have been removed since.
  if (header_.bytes().empty() || !needs_return_sites()) return;
  return_sites_.insert(address);
  const Instrument* instrument = context_.options.instrument.get();
  const auto built_in = instrument != nullptr ? instrument->return_site_work() : nullptr;
  const auto holds_it = [&](const ProbedImage& image) { return image.loaded().range.contains(address); };
  const auto known = std::ranges::find_if(*images_, holds_it);
  if (known == images_->end()) return layout::note_return_site(header(), address, false);
  const FileAddress site = known->loaded().image.bias.to_file(address);
  // Several threads may have asked.
  bool is_probed = known->completes_tail_calls_at(site);
  if (!is_probed) {
    ProbedImage& image = *std::ranges::find_if(images_.edit(), holds_it);
    const Result<void> installed = image.add_return_site(site, built_in) ? install() : Result<void>();
    if (!installed && installed.error().name != "target.ended")
      context_.omissions.add_notice(installed.error());
    is_probed = image.completes_tail_calls_at(site);
  }
  layout::note_return_site(header(), address, is_probed);
}

Result<void> TracedProcess::on_instrument_asked(uint32_t slot) {
  const layout::SlotGeometry& geometry = context_.geometry;
  if (!shared_file_ || geometry.instrument_size == 0) return {};
  const Mapping head = WEFT_TRY(layout::map_slot(shared_file_->get(), geometry, slot));
  const Mapping pool = WEFT_TRY(layout::map_pool(shared_file_->get(), geometry));
  context_.options.instrument->answer(
      as_probed_process(),
      ThreadArea::of({head.bytes(), layout::Pool(pool.bytes()), geometry, slot}, geometry));
  return {};
}

ProbedProcess TracedProcess::as_probed_process() const {
  return {pid_, start_ticks_, context_.symbolizer.space(spaces_->latest())};
}

std::vector<const LoadedImage*> TracedProcess::loaded_images() const {
  std::vector<const LoadedImage*> all;
  for (const ProbedImage& image : *images_) all.push_back(&image.loaded());
  return all;
}

std::optional<Error> TracedProcess::explain_unmatched(uint32_t probe) {
  const Result<void> bound = placer_.bind_added(probe, loaded_images(), {.is_first = true});
  return bound ? std::nullopt : std::optional(bound.error());
}

void TracedProcess::note_outage(const process::ProbesLost& lost) {
  std::set<uint32_t> probes;
  for (const ProbedImage& image : *images_) {
    for (const RuntimeAddress site : lost.sites) {
      if (image.loaded().range.contains(site))
        probes.merge(image.probes_near(image.loaded().image.bias.to_file(site)));
    }
  }
  for (const uint32_t id : probes)
    context_.omissions.add_outage({id, context_.probes[id].location.text}, lost.longest_ns);
}

std::optional<Error> TracedProcess::reason_for_stop_at(RuntimeAddress site) const {
  return recording::reason_for_stop_at(*images_, site, pid_);
}

}  // namespace weft::recording
