// What live control changes in one process.
#include <algorithm>

#include "layout/return_sites.h"
#include "recording/traced_process.h"

namespace weft::recording {

// Without the loader's hook, nobody has told of them.
Result<void> TracedProcess::catch_up_with_libraries() {
  if (!has_probes_ || (has_loader_hook_ && has_own_list_)) return {};
  WEFT_TRY(rescan());
  return unbound_.empty() && unloaded_.is_empty() ? Result<void>() : probe_fresh_images(false);
}

Result<void> TracedProcess::prepare_probe(uint32_t id, bool must_match) {
  if (!has_probes_) return {};  // it gets all of them once its libraries are there
  WEFT_TRY(placer_.bind_added(id, loaded_images(), {must_match, loader_is_done()}));

  CodeSpace space = code_space_;
  layout::Plan plan;
  for (ProbedImage& image : images_.edit()) {
    WEFT_TRY(image.plan(space, plan, entries()));
    image.report(context_.coverage);
  }
  return {};
}

Result<void> TracedProcess::install_prepared() {
  if (!has_probes_) return {};
  want_unwind_tables();
  add_renaming_hooks();
  const bool needs_hook = !has_loader_hook_ && libraries_matter();
  if (needs_hook) add_loader_hook();
  WEFT_TRY(install());
  context_.start_watches();
  // For a library that came before the hook was in place.
  return needs_hook ? on_libraries_changed() : Result<void>();
}

bool TracedProcess::needs_return_sites() const {
  return context_.options.instrument || std::ranges::any_of(*images_, &ProbedImage::has_tail_calls);
}

void TracedProcess::abandon_probe(uint32_t id) {
  for (ProbedImage& image : images_.edit()) image.remove_probe(id);
  placer_.watch_unwinding_as_needed();
}

Result<void> TracedProcess::remove_probe(uint32_t id) {
  if (!has_probes_) return {};
  abandon_probe(id);
  const bool keeps_return_sites = needs_return_sites();
  for (ProbedImage& image : images_.edit()) {
    if (!keeps_return_sites) image.remove_return_sites();
  }
  WEFT_TRY(install(false, context_.probes.has_tables(id)));
  if (keeps_return_sites) return {};
  for (const RuntimeAddress site : std::exchange(return_sites_, {}))
    layout::forget_return_site(header(), site);
  return {};
}

Result<void> TracedProcess::take_tables() { return has_probes_ ? install(false, true) : Result<void>(); }

void TracedProcess::set_paused(bool paused) {
  if (!has_probes_) return;
  const std::atomic_ref gate(header().paused);
  if (paused) {
    gate |= layout::kPausedByUser;
    std::atomic_ref(header().pauses)++;
  } else {
    gate &= static_cast<uint8_t>(~layout::kPausedByUser);
  }
}

}  // namespace weft::recording
