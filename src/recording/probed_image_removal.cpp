// Takes probes out of an image, and gives back what they held.
#include <algorithm>

#include "recording/probed_image.h"

namespace weft::recording {

void ProbedImage::remove_probe(uint32_t probe) {
  const auto is_its_frame = [&](const std::shared_ptr<const codegen::CallFrame>& frame) {
    const bool is_its = (frame->on_return ? frame->on_return : frame->on_entry)->probe == probe;
    if (is_its) drop_frame(*frame);
    return is_its;
  };
  std::erase_if(skips_, [&](const Skip& skip) { return skip.probe == probe; });
  std::vector<patch::SiteKey> affected;
  for (auto& [key, record] : sites_) {
    if (std::erase_if(record.owners, [&](const Owner& owner) { return owner.probe == probe; }) == 0) continue;
    codegen::SiteWork& work = record.work;
    std::erase_if(work.probes, [&](const codegen::SiteProbe& it) { return it.program->probe == probe; });
    std::erase_if(work.opens, is_its_frame);
    std::erase_if(work.closes, is_its_frame);
    if (work.closes.empty() && !work.built_in.exit) work.exit.reset();
    affected.push_back(key);
  }
  for (const patch::SiteKey key : affected) note_shrunk(key);

  for (auto& [semaphore, users] : semaphore_users_) {
    const bool was_last_user = users.erase(probe) != 0 && users.empty();
    if (was_last_user && new_semaphores_.erase(semaphore) == 0) lowered_semaphores_.insert(semaphore);
  }
  std::erase_if(semaphore_users_, [](const auto& entry) { return entry.second.empty(); });
}

void ProbedImage::drop_frame(const codegen::CallFrame& frame) {
  std::erase_if(needing_handlers_, [&](const auto& it) { return it.get() == &frame; });
  dropped_handlers_.insert(handlers_.extract(frame.id));
  dropped_frames_.insert(frame.id);
  frames_.erase(frame.id);
}

void ProbedImage::remove_return_sites() {
  std::vector<patch::SiteKey> affected;
  for (auto& [key, record] : sites_) {
    if (!record.work.completes_tail_calls && !record.work.discards_tail_calls) continue;
    record.work.completes_tail_calls = record.work.discards_tail_calls = false;
    affected.push_back(key);
  }
  for (const patch::SiteKey key : affected) note_shrunk(key);
}

void ProbedImage::note_shrunk(patch::SiteKey key) {
  const SiteRecord& record = sites_.at(key);
  const codegen::SiteWork& work = record.work;
  const bool serves_tail_calls = work.completes_tail_calls || work.discards_tail_calls;
  if (!record.owners.empty() || record.hook || work.built_in.support || work.unwinds_to ||
      serves_tail_calls) {
    if (!record.is_installed) return;
    changed_.insert(key);
    shrunk_.insert(key);
    return;
  }
  changed_.erase(key);
  shrunk_.erase(key);
  if (record.is_installed) {
    dropped_.insert(key);
  } else {
    sites_.erase(key);
  }
}

ProbedImage::Holdings ProbedImage::holdings() const {
  Holdings held{detours_, handlers_};
  held.handlers.insert(dropped_handlers_.begin(), dropped_handlers_.end());
  return held;
}

void ProbedImage::release_code(CodeSpace& space, std::span<const layout::DetourId> in_use) {
  const Holdings gone = std::exchange(gone_, {});
  for (const auto& [id, code] : gone.detours) {
    if (std::ranges::find(in_use, id) == in_use.end()) space.release(code);
  }
  // A body that can still run can still call its handler.
  if (!in_use.empty()) return;
  for (const auto& [frame, code] : gone.handlers) space.release(code);
}

}  // namespace weft::recording
