// Searches for a way into an instruction: the cheapest one that is safe.
#pragma once

#include <optional>

#include "patch/entry.h"
#include "patch/instruction_map.h"
#include "patch/placement.h"
#include "patch/window.h"

namespace weft::patch {

// Each function that fails leaves the placement as it was.
class Placer {
 public:
  Placer(InstructionMap& code, Placement& placement, Entry entry)
      : code_(code), placement_(placement), entry_(entry) {}

  // Puts the instruction in a window that needs nothing else changed.
  bool cover_plainly(FileAddress address);
  // Puts it in a window by any means that are allowed, a trap last.
  bool cover(FileAddress address);
  // Makes a direct jump go through generated code, likewise.
  bool redirect(FileAddress branch);
  [[nodiscard]] bool can_redirect(FileAddress branch);

 private:
  struct Effort {
    Piece::Kind kind = Piece::Kind::jump;
    bool moves_calls = false;
    int redirect_depth = 0;  // redirecting a branch may take a window, which other branches enter
    bool makes_room = false;
  };
  static const Effort kGreatestEffort;  // without a trap

  bool cover_by_jump(FileAddress address);
  bool cover(FileAddress address, const Effort& effort);
  std::vector<Window> windows_for(FileAddress address, const Effort& effort);
  bool put_window(const Window& window, const Effort& effort);
  bool redirect(FileAddress branch, const Effort& effort);
  bool put_with_island(Piece piece, FileAddress jump_end, bool makes_room);
  std::optional<FileAddress> find_island(FileAddress jump_end);
  std::optional<FileAddress> make_room(FileAddress jump_end, FileRange spared);
  [[nodiscard]] std::optional<FileAddress> free_place(FileRange space, FileAddress jump_end,
                                                      const CodeStretch* filler_of) const;
  // placer_one_byte.cpp
  bool cover_by_redirecting_callers(FileAddress address);
  bool cover_by_borrowing(FileAddress address);
  bool borrow_next_byte(Piece piece);
  bool make_room_at(FileAddress island);

  InstructionMap& code_;
  Placement& placement_;
  Entry entry_;
};

}  // namespace weft::patch
