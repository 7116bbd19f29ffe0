#include "gdb/process/traced_code.h"

#include <algorithm>

#include "gdb/process/thread_rings.h"
#include "recording/image_list.h"

namespace weft::gdb {

using recording::LoadedImage;
using recording::ProbedImage;

TracedCode::TracedCode(const KeeperClient& keeper, stacks::ImageFinder& finder, patch::Entry entry,
                       Notify notify)
    : keeper_(keeper),
      finder_(finder),
      entry_(entry),
      notify_(std::move(notify)),
      space_(keeper.pid,
             {.geometry = ThreadRings::geometry(), .wait_when_full = true, .keeps_dead_state = true}) {}

Result<void> TracedCode::rescan() {
  std::vector<LoadedImage> current = WEFT_TRY(finder_.images_of(keeper_.pid));
  WEFT_TRY(stacks::refuse_go_program(current.front().module()));
  const auto forget = [&](const ProbedImage& old) {
    unloaded_.add(old);
    for (KnownSite& site : sites_) site.is_unloaded |= site.image == old.loaded().range;
  };
  for (LoadedImage& loaded : recording::drop_unloaded_images(images_, std::move(current), forget)) {
    ProbedImage& image = images_.emplace_back(std::move(loaded));
    for (const recording::Hook& hook : recording::safety_hooks_in(image.loaded(), keeper_.pid))
      image.add_hook(hook);
    if (const auto hook = recording::loader_hook_in(image.loaded())) image.add_hook(*hook);
  }
  WEFT_TRY(install());
  return restore_reloaded_sites();
}

Result<void> TracedCode::restore_reloaded_sites() {
  std::vector<TraceSite> reloaded;
  std::erase_if(sites_, [&](const KnownSite& known) {
    const auto is_its_image = [&](const ProbedImage& image) {
      return image.loaded().range == known.image && image.loaded().inode == known.inode;
    };
    if (!known.is_unloaded || std::ranges::none_of(images_, is_its_image)) return false;
    reloaded.push_back(known.site);
    return true;
  });
  return reloaded.empty() ? Result<void>() : add(reloaded);
}

Result<void> TracedCode::add(std::span<const TraceSite> sites) {
  std::vector<std::pair<ProbedImage*, symbols::CodeSite>> places;
  for (const TraceSite& site : sites) {
    const auto image = std::ranges::find_if(images_, [&](const ProbedImage& candidate) {
      return candidate.loaded().range.contains(site.address);
    });
    if (image == images_.end())
      return error("gdb.address_outside_modules", {{"address", Hex{site.address.value}}});
    const FileAddress address = image->loaded().image.bias.to_file(site.address);
    places.emplace_back(&*image, WEFT_TRY(image->loaded().module().site_at(address)));
    WEFT_TRY(image->loaded().code->check_instruction_start(address));
  }
  for (size_t index = 0; index < sites.size(); index++) {
    const auto& [image, place] = places[index];
    image->add_probe(
        {.probe = ++site_count_, .site = &place, .compiled = {.program = *sites[index].program}});
  }
  WEFT_TRY(install());
  for (size_t index = 0; index < sites.size(); index++) {
    const LoadedImage& image = places[index].first->loaded();
    sites_.push_back({sites[index], image.range, image.inode});
  }
  return {};
}

Result<void> TracedCode::try_to_install(recording::Coverage& coverage) {
  recording::CodeSpace space = space_;
  layout::Plan plan;
  unloaded_.add_to(plan);
  for (ProbedImage& image : images_) {
    WEFT_TRY(image.plan(space, plan, [this](uint32_t /*probe*/) { return entry_; }));
    image.report(coverage);
  }
  WEFT_TRY(coverage.check_none_is_void());
  space.trim_regions(plan);
  if (!plan.contents.empty() || !plan.unloaded.empty())
    WEFT_TRY(keeper_.link.ask(
        process::Apply{.target = keeper_.target, .plan = std::move(plan), .needs_pool = true}));
  space_ = std::move(space);
  unloaded_.release(space_);
  return {};
}

Result<void> TracedCode::install() {
  recording::Coverage coverage(site_count_);
  Result<void> outcome =
      recording::retry_while_address_is_taken([&](bool /*is_first*/) { return try_to_install(coverage); });
  for (ProbedImage& image : images_) {
    if (!outcome) {
      image.abandon(outcome.error(), coverage);
      continue;
    }
    std::ranges::for_each(image.reasons_for_traps(), notify_);
    std::ranges::for_each(image.doubts(), notify_);
    image.commit();
  }
  return outcome;
}

std::optional<Error> TracedCode::reason_for_stop_at(RuntimeAddress site) const {
  return recording::reason_for_stop_at(images_, site, keeper_.pid);
}

}  // namespace weft::gdb
