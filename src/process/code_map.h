// What is installed in a target, indexed by the addresses at which a thread can stop.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "layout/plan.h"
#include "process/edit_list.h"

namespace weft::process {

class CodeMap {
 public:
  struct Place {
    const layout::Position* position = nullptr;
    layout::DetourId detour = 0;
  };

  // Growing a large index takes tens of milliseconds, so it is done before a pause.
  void make_room_for(std::span<const layout::Detour> coming);
  void add(layout::Detour detour);
  void add(const layout::Subroutines& subroutines);
  void remove(layout::DetourId id);
  void remove_subroutines(RuntimeRange code);

  [[nodiscard]] const layout::Detour* find(layout::DetourId id) const;
  // Both in the order of their ids.
  [[nodiscard]] std::vector<layout::DetourId> all_detours() const { return detours_from(0, detours_.size()); }
  [[nodiscard]] std::vector<layout::DetourId> detours_from(layout::DetourId first, size_t most) const;
  [[nodiscard]] std::vector<layout::DetourId> detours_editing(RuntimeRange range) const;
  [[nodiscard]] const EditList& all_edits() const;

  [[nodiscard]] std::optional<Place> place_at(RuntimeAddress code) const;
  [[nodiscard]] const layout::Resumption* resumption_of(RuntimeAddress program_address) const;
  // Where a thread must be to go on from a point in the program.
  [[nodiscard]] RuntimeAddress resume_address(layout::ProgramPoint point) const;
  [[nodiscard]] const layout::Body* body_at(RuntimeAddress code) const;
  [[nodiscard]] const layout::Subroutines* subroutines_at(RuntimeAddress code) const;
  [[nodiscard]] bool is_in_wait(RuntimeAddress code) const;
  // The thread has started a body, and not finished it.
  [[nodiscard]] bool is_in_probe(RuntimeAddress code) const;
  [[nodiscard]] std::optional<RuntimeAddress> fixup_for(RuntimeAddress load) const;
  [[nodiscard]] std::optional<RuntimeAddress> trap_target(RuntimeAddress trap) const;

 private:
  // Shared with copies of the map, whose indexes point into them too.
  std::map<layout::DetourId, std::shared_ptr<const layout::Detour>> detours_;
  std::unordered_map<uint64_t, Place> places_;
  std::unordered_map<uint64_t, const layout::Resumption*> resumptions_;
  std::unordered_map<uint64_t, RuntimeAddress> fixups_;
  std::unordered_map<uint64_t, RuntimeAddress> traps_;
  std::map<RuntimeAddress, const layout::Body*> bodies_by_end_;
  std::map<RuntimeAddress, layout::Subroutines> subroutines_by_end_;
  mutable std::shared_ptr<const EditList> all_edits_;  // made when it is wanted
};

}  // namespace weft::process
