#include "process/code_map.h"

#include <algorithm>
#include <ranges>
#include <span>

namespace weft::process {
namespace {

template <typename Value>
std::optional<Value> look_up(const std::map<RuntimeAddress, Value>& index, RuntimeAddress address) {
  const auto found = index.find(address);
  return found == index.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

void CodeMap::add(layout::Detour detour) {
  all_edits_.reset();
  const layout::DetourId id = detour.id;
  const layout::Detour& kept = *(detours_[id] = std::make_shared<const layout::Detour>(std::move(detour)));
  if (kept.code.size() != 0) detours_by_end_[kept.code.end] = &kept;
  for (const layout::Position& position : kept.positions) {
    if (!kept.code.contains(position.code)) places_in_program_[position.code] = {&position, id};
  }
  for (const layout::Resumption& resumption : kept.resumptions)
    resumptions_[resumption.address] = &resumption;
  for (const layout::Trap& trap : kept.traps) traps_[trap.address] = trap.target;
}

void CodeMap::add(const layout::Subroutines& subroutines) {
  subroutines_by_end_[subroutines.code.end] = subroutines;
}

void CodeMap::remove(layout::DetourId id) {
  const layout::Detour* detour = find(id);
  if (detour == nullptr) return;
  if (detour->code.size() != 0) detours_by_end_.erase(detour->code.end);
  for (const layout::Position& position : detour->positions) {
    if (!detour->code.contains(position.code)) places_in_program_.erase(position.code);
  }
  for (const layout::Resumption& resumption : detour->resumptions) resumptions_.erase(resumption.address);
  for (const layout::Trap& trap : detour->traps) traps_.erase(trap.address);
  detours_.erase(id);
  all_edits_.reset();
}

void CodeMap::remove_subroutines(RuntimeRange code) { subroutines_by_end_.erase(code.end); }

const layout::Detour* CodeMap::detour_at(RuntimeAddress code) const {
  const auto found = detours_by_end_.upper_bound(code);
  return found != detours_by_end_.end() && found->second->code.contains(code) ? found->second : nullptr;
}

const layout::Detour* CodeMap::find(layout::DetourId id) const {
  const auto found = detours_.find(id);
  return found == detours_.end() ? nullptr : found->second.get();
}

std::vector<layout::DetourId> CodeMap::detours_from(layout::DetourId first, size_t most) const {
  std::vector<layout::DetourId> ids;
  for (auto next = detours_.lower_bound(first); next != detours_.end() && ids.size() < most; ++next)
    ids.push_back(next->first);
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

std::optional<CodeMap::DetourPoint> CodeMap::place_at(RuntimeAddress code) const {
  const layout::Detour* detour = detour_at(code);
  if (detour == nullptr) return look_up(places_in_program_, code);
  // Of several at one address, the last holds.
  const auto last_first = std::views::reverse(detour->positions);
  const auto found = std::ranges::find(last_first, code, &layout::Position::code);
  return found == last_first.end() ? std::nullopt : std::optional(DetourPoint{&*found, detour->id});
}

const layout::Resumption* CodeMap::resumption_of(RuntimeAddress program_address) const {
  return look_up(resumptions_, program_address).value_or(nullptr);
}

RuntimeAddress CodeMap::resume_address(layout::ProgramPoint point) const {
  const layout::Resumption* resumption = resumption_of(point.address);
  return resumption == nullptr ? point.address : resumption->place_for(point);
}

const layout::Body* CodeMap::body_at(RuntimeAddress code) const {
  const layout::Detour* detour = detour_at(code);
  if (detour == nullptr) return nullptr;
  const auto found = std::ranges::find_if(detour->bodies,
                                          [&](const layout::Body& body) { return body.code.contains(code); });
  return found == detour->bodies.end() ? nullptr : &*found;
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

std::optional<RuntimeAddress> CodeMap::fixup_for(RuntimeAddress load) const {
  std::span<const layout::Fixup> fixups;
  if (const layout::Body* body = body_at(load)) fixups = body->fixups;
  if (const layout::Subroutines* subroutines = subroutines_at(load)) fixups = subroutines->fixups;
  const auto found = std::ranges::find(fixups, load, &layout::Fixup::load);
  return found == fixups.end() ? std::nullopt : std::optional(found->resume);
}

std::optional<RuntimeAddress> CodeMap::trap_target(RuntimeAddress trap) const {
  return look_up(traps_, trap);
}

}  // namespace weft::process
