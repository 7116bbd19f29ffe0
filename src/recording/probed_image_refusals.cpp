// Takes back the work of sites that cannot be probed, with all that would be wrong without it.
#include <algorithm>

#include "error/catalogue.h"
#include "recording/probed_image.h"

namespace weft::recording {
namespace {

// A return site is not among these: each return or call that it bears on is marked by itself.
const char* what_is_watched(const codegen::SiteWork& work, std::optional<Hook::Kind> hook) {
  if (hook == Hook::Kind::libraries) return "the loading of libraries";
  if (hook == Hook::Kind::leak_check) return "the start of the leak check";
  return work.unwinds_to || work.built_in.support ? "exceptions, longjmp or a change of stacks" : nullptr;
}

}  // namespace

bool ProbedImage::withdraw_refused(std::span<const patch::SiteOutcome> outcomes) {
  bool found_any = false;
  for (const patch::SiteOutcome& outcome : outcomes) {
    if (outcome.method) continue;
    found_any = true;
    withdraw_site(outcome.site, outcome.method.error());
  }
  return found_any;
}

void ProbedImage::withdraw_site(patch::SiteKey key, const Error& reason) {
  const auto found = sites_.find(key);
  if (found == sites_.end()) return;
  const SiteRecord record = found->second;
  for (const Owner& owner : record.owners) {
    if (owner.pairing) {
      withdraw_pairing(owner.pairing, key, reason);
    } else {
      skips_.push_back({owner.probe, owner.site_at(key.address), reason});
    }
  }
  if (const char* what = what_is_watched(record.work, record.hook)) {
    doubts_.push_back(error("site.not_watched", {{"what", what},
                                                 {"module", std::string(loaded_->module().file_name())},
                                                 {"cause", message_of(reason)}}));
  }
  sites_[key] = {.is_installed = record.is_installed};
  note_shrunk(key);
}

void ProbedImage::withdraw_pairing(const std::shared_ptr<const Pairing>& pairing, patch::SiteKey refused,
                                   const Error& reason) {
  const bool only_keeps_values = pairing->frame && !pairing->frame->on_return;
  if (only_keeps_values && refused != pairing->sites.front()) {
    reopen_without_exits(*pairing);
  } else if (pairing->frame) {
    drop_frame(*pairing->frame);
  } else if (pairing->work.on_withdrawal) {
    pairing->work.on_withdrawal();
  }
  for (const patch::SiteKey key : pairing->sites) {
    const auto found = sites_.find(key);
    if (found == sites_.end()) continue;
    for (const Owner& owner : found->second.owners) {
      const bool is_listed =
          !owner.is_auxiliary || (only_keeps_values && key.arrival == patch::Arrival::call);
      if (owner.pairing == pairing && is_listed)
        skips_.push_back({owner.probe, owner.site_at(key.address), reason});
    }
    leave_pairing(key, *pairing);
  }
}

// As for a function whose exits are not known.
void ProbedImage::reopen_without_exits(const Pairing& pairing) {
  const auto found = sites_.find(pairing.sites.front());
  if (found == sites_.end()) return;
  const auto frame = std::make_shared<codegen::CallFrame>(*pairing.frame);
  frame->is_closed = frame->has_fingerprint = false;
  SiteRecord& entry = change(found->first);
  std::ranges::replace(entry.work.opens, pairing.frame, frame);
  for (Owner& owner : entry.owners) {
    if (owner.pairing.get() == &pairing)
      owner.pairing = std::make_shared<Pairing>(Pairing{{found->first}, frame});
  }
}

void ProbedImage::leave_pairing(patch::SiteKey key, const Pairing& pairing) {
  SiteRecord& record = sites_.at(key);
  codegen::SiteWork& work = record.work;
  std::erase_if(record.owners, [&](const Owner& owner) { return owner.pairing.get() == &pairing; });
  std::erase(work.opens, pairing.frame);
  std::erase(work.closes, pairing.frame);
  // Another function that shares the site takes over.
  const auto heir = std::ranges::find_if(
      record.owners, [](const Owner& owner) { return owner.pairing && !owner.pairing->frame; });
  const FunctionWork inherited = heir != record.owners.end() ? heir->pairing->work : FunctionWork{};
  if (work.built_in.entry) work.built_in.entry = inherited.on_entry;
  if (work.built_in.exit) work.built_in.exit = inherited.on_exit;
  if (work.closes.empty() && !work.built_in.exit) work.exit.reset();
  note_shrunk(key);
}

}  // namespace weft::recording
