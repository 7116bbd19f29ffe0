#include "process/code_map.h"

#include <algorithm>

namespace weft::process {
namespace {

template <typename Value>
std::optional<Value> look_up(const std::unordered_map<uint64_t, Value>& index, RuntimeAddress address) {
  const auto found = index.find(address.value);
  return found == index.end() ? std::nullopt : std::optional(found->second);
}

// With a tenth to spare, for the small plans that follow while threads wait for them.
void make_room_in(auto& index, size_t more, bool is_large) {
  const size_t wanted = index.size() + more;
  if (wanted + (is_large ? wanted / 10 : 0) > index.bucket_count()) index.reserve(2 * wanted);
}

}  // namespace

void CodeMap::make_room_for(std::span<const layout::Detour> coming) {
  constexpr size_t kLargePlan = 100;
  size_t places = 0;
  size_t resumptions = 0;
  size_t fixups = 0;
  for (const layout::Detour& detour : coming) {
    places += detour.positions.size();
    resumptions += detour.resumptions.size();
    for (const layout::Body& body : detour.bodies) fixups += body.fixups.size();
  }
  make_room_in(places_, places, coming.size() > kLargePlan);
  make_room_in(resumptions_, resumptions, coming.size() > kLargePlan);
  make_room_in(fixups_, fixups, coming.size() > kLargePlan);
}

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
