// What is installed in a target, indexed by the addresses at which a thread can stop.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "layout/plan.h"
#include "process/edit_list.h"

namespace weft::process {

class CodeMap {
 public:
  struct DetourPoint {
    const layout::Position* position = nullptr;
    layout::DetourId detour = 0;
  };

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

  [[nodiscard]] std::optional<DetourPoint> place_at(RuntimeAddress code) const;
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
  [[nodiscard]] const layout::Detour* detour_at(RuntimeAddress code) const;

  // Shared with copies of the map, whose indexes point into them too.
  std::map<layout::DetourId, std::shared_ptr<const layout::Detour>> detours_;
  // Trees, since a large hash table takes tens of milliseconds to grow, and threads may be waiting.
  std::map<RuntimeAddress, const layout::Detour*> detours_by_end_;
  std::map<RuntimeAddress, DetourPoint> places_in_program_;  // as in the padding that a short jump leads to
  std::map<RuntimeAddress, const layout::Resumption*> resumptions_;
  std::map<RuntimeAddress, RuntimeAddress> traps_;
  std::map<RuntimeAddress, layout::Subroutines> subroutines_by_end_;
  mutable std::shared_ptr<const EditList> all_edits_;  // made when it is wanted
};

}  // namespace weft::process
