// Which bytes of a module are changed, and for what. No generated code is involved yet.
#pragma once

#include <optional>
#include <vector>

#include "layout/plan.h"
#include "patch/patcher.h"
#include "patch/undoable_map.h"

namespace weft::patch {

constexpr uint64_t kJumpSize = 5;
constexpr uint64_t kShortJumpSize = 2;
constexpr uint8_t kJumpOpcode = 0xe9;
constexpr uint8_t kShortJumpOpcode = 0xeb;

// A window, whose instructions run in generated code instead, or a branch that is given a new target.
struct Piece {
  enum class Kind : uint8_t {
    jump,
    short_jump,  // to `island`
    abandoned,   // every way here is redirected, so the int3 that guards it is not hit
    trap,
    rewritten_branch,  // to `island` if it is short
  };

  Kind kind = Kind::jump;
  FileRange range;
  // The bytes that change: a jump or an int3, then filler. An endbr64 may stay before them, and a call or an
  // immovable instruction after them.
  FileRange patch;
  bool last_stays = false;
  std::optional<FileAddress> island;  // five spare bytes that hold a jump
  layout::DetourId detour = 0;        // 0 until its code is made
  // For a short jump that has one byte: its distance is the first byte of the next piece, which must stay so.
  std::optional<uint8_t> borrowed_byte;
  std::optional<uint8_t> prefix;  // of a jump; it has no effect, and is there to be borrowed

  // What a jump leaves of the patch.
  [[nodiscard]] FileRange filler() const { return {patch.begin + (prefix ? 1 : 0) + kJumpSize, patch.end}; }
  // Of a window that begins with a jump.
  [[nodiscard]] std::optional<uint8_t> first_byte() const {
    if (patch.begin != range.begin || kind > Kind::short_jump) return std::nullopt;
    return kind == Kind::jump ? prefix.value_or(kJumpOpcode) : kShortJumpOpcode;
  }
  [[nodiscard]] bool is_window() const { return kind != Kind::rewritten_branch; }
};

struct Site {
  bool has_call_body = false;
  Arrival call_arrival = Arrival::call;  // or fall_through
  bool has_any_body = false;
  FileAddress last_seen;  // by the dead-state analysis
};

class Placement {
 public:
  struct Checkpoint {
    size_t pieces = 0;
    size_t islands = 0;
  };

  [[nodiscard]] const UndoableMap<FileAddress, Piece>& pieces() const { return pieces_; }
  [[nodiscard]] const Piece* piece_at(FileAddress address) const;
  [[nodiscard]] const Piece* window_at(FileAddress address) const;
  [[nodiscard]] std::vector<Piece> pieces_in(FileRange range) const;
  [[nodiscard]] std::vector<FileRange> islands_in(FileRange range) const;
  [[nodiscard]] std::vector<FileAddress> sites_in(FileRange range) const;

  // Replaces all pieces that it overlaps.
  void put(const Piece& piece);
  // For one that is there, with the same range and island.
  void assign(const Piece& piece);
  void remove(FileAddress begin);

  [[nodiscard]] Checkpoint checkpoint() const {
    return {pieces_.changes().size(), islands_.changes().size()};
  }
  void undo_to(Checkpoint checkpoint);
  void undo_all();
  void keep();

  UndoableMap<FileAddress, Site> sites;
  UndoableMap<layout::DetourId, std::vector<FileAddress>> detours;  // where the pieces of each begin

 private:
  UndoableMap<FileAddress, Piece> pieces_;
  UndoableMap<FileAddress, FileRange> islands_;
};

}  // namespace weft::patch
