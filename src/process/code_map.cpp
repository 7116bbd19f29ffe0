#include "process/code_map.h"

#include <algorithm>

namespace weft::process {
namespace {

template <typename Value>
std::optional<Value> look_up(const std::unordered_map<uint64_t, Value>& index, RuntimeAddress address) {
  const auto found = index.find(address.value);
  return found == index.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

void CodeMap::add(layout::Detour detour) {
  all_edits_.reset();
  const layout::DetourId id = detour.id;
  const layout::Detour& kept = *(detours_[id] = std::make_shared<const layout::Detour>(std::move(detour)));
  for (const layout::Position& position : kept.positions) places_[position.code.value] = {&position, id};
  for (const layout::Resumption& resumption : kept.resumptions)
    resumptions_[resumption.address.value] = &resumption;
  for (const layout::Trap& trap : kept.traps) traps_[trap.address.value] = trap.target;
  for (const layout::Body& body : kept.bodies) {
    bodies_by_end_[body.code.end] = &body;
    for (const layout::Fixup& fixup : body.fixups) fixups_[fixup.load.value] = fixup.resume;
  }
}

void CodeMap::add(const layout::Subroutines& subroutines) {
  subroutines_by_end_[subroutines.code.end] = subroutines;
  for (const layout::Fixup& fixup : subroutines.fixups) fixups_[fixup.load.value] = fixup.resume;
}

void CodeMap::remove(layout::DetourId id) {
  const layout::Detour* detour = find(id);
  if (detour == nullptr) return;
  for (const layout::Position& position : detour->positions) places_.erase(position.code.value);
  for (const layout::Resumption& resumption : detour->resumptions)
    resumptions_.erase(resumption.address.value);
  for (const layout::Trap& trap : detour->traps) traps_.erase(trap.address.value);
  for (const layout::Body& body : detour->bodies) {
    bodies_by_end_.erase(body.code.end);
    for (const layout::Fixup& fixup : body.fixups) fixups_.erase(fixup.load.value);
  }
  detours_.erase(id);
  all_edits_.reset();
}

void CodeMap::remove_subroutines(RuntimeRange code) {
  const auto removed = subroutines_by_end_.extract(code.end);
  if (!removed) return;
  for (const layout::Fixup& fixup : removed.mapped().fixups) fixups_.erase(fixup.load.value);
}

const layout::Detour* CodeMap::find(layout::DetourId id) const {
  const auto found = detours_.find(id);
  return found == detours_.end() ? nullptr : found->second.get();
}

std::vector<layout::DetourId> CodeMap::all_detours() const {
  std::vector<layout::DetourId> ids;
  ids.reserve(detours_.size());
  for (const auto& [id, detour] : detours_) ids.push_back(id);
  return ids;
}

std::vector<layout::DetourId> CodeMap::detours_editing(RuntimeRange range) const {
  std::vector<layout::DetourId> ids;
  for (const auto& [id, detour] : detours_) {
    if (std::ranges::any_of(detour->edits,
                            [&](const layout::Edit& edit) { return range.contains(edit.address); })) {
      ids.push_back(id);
    }
  }
  return ids;
}

const EditList& CodeMap::all_edits() const {
  if (all_edits_) return *all_edits_;
  std::vector<const layout::Edit*> edits;
  for (const auto& [id, detour] : detours_) {
    for (const layout::Edit& edit : detour->edits) edits.push_back(&edit);
  }
  return *(all_edits_ = std::make_shared<const EditList>(std::move(edits)));
}

std::optional<CodeMap::Place> CodeMap::place_at(RuntimeAddress code) const { return look_up(places_, code); }

const layout::Resumption* CodeMap::resumption_of(RuntimeAddress program_address) const {
  return look_up(resumptions_, program_address).value_or(nullptr);
}

RuntimeAddress CodeMap::resume_address(layout::ProgramPoint point) const {
  const layout::Resumption* resumption = resumption_of(point.address);
  return resumption == nullptr ? point.address : resumption->place_for(point);
}

const layout::Body* CodeMap::body_at(RuntimeAddress code) const {
  const auto found = bodies_by_end_.upper_bound(code);
  return found != bodies_by_end_.end() && found->second->code.contains(code) ? found->second : nullptr;
}

const layout::Subroutines* CodeMap::subroutines_at(RuntimeAddress code) const {
  const auto found = subroutines_by_end_.upper_bound(code);
  return found != subroutines_by_end_.end() && found->second.code.contains(code) ? &found->second : nullptr;
}

bool CodeMap::is_in_wait(RuntimeAddress code) const {
  const layout::Subroutines* subroutines = subroutines_at(code);
  return subroutines != nullptr && subroutines->wait.contains(code);
}

bool CodeMap::is_in_probe(RuntimeAddress code) const {
  if (const layout::Body* body = body_at(code)) return code != body->entry;
  return subroutines_at(code) != nullptr;
}

std::optional<RuntimeAddress> CodeMap::fixup_for(RuntimeAddress load) const { return look_up(fixups_, load); }

std::optional<RuntimeAddress> CodeMap::trap_target(RuntimeAddress trap) const {
  return look_up(traps_, trap);
}

}  // namespace weft::process
