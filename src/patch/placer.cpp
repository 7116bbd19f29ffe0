#include "patch/placer.h"

#include <algorithm>

namespace weft::patch {
namespace {

using PieceKind = Piece::Kind;

// An endbr64 and a jump fit in this much, so a window gains nothing by starting earlier.
constexpr uint64_t kLongestLead = 9;
constexpr uint64_t kShortReach = 128;

bool in_short_reach(FileAddress jump_end, FileAddress target) {
  return target - jump_end + kShortReach < 2 * kShortReach;
}

}  // namespace

const Placer::Effort Placer::kGreatestEffort = {PieceKind::jump, true, 2, true};

bool Placer::cover_plainly(FileAddress address) {
  return placement_.window_at(address) != nullptr ||
         (entry_ != Entry::trap && cover(address, {PieceKind::jump}));
}

bool Placer::cover(FileAddress address) {
  if (placement_.window_at(address) != nullptr) return true;
  if (entry_ != Entry::trap && cover_by_jump(address)) return true;
  return entry_ != Entry::jump && cover(address, {PieceKind::trap, true, 1});
}

bool Placer::cover_by_jump(FileAddress address) {
  static constexpr Effort kEfforts[] = {
      {PieceKind::jump},
      {PieceKind::short_jump},
      {PieceKind::jump, true},
      {PieceKind::short_jump, true},
      {PieceKind::jump, true, 2},
      {PieceKind::abandoned, true, 2},
      {PieceKind::short_jump, true, 2},
      {PieceKind::short_jump, true, 0, true},
      {PieceKind::jump, true, 2, true},
      {PieceKind::abandoned, true, 2, true},
      {PieceKind::short_jump, true, 2, true},
  };
  return std::ranges::any_of(kEfforts, [&](const Effort& effort) { return cover(address, effort); }) ||
         cover_by_borrowing(address) || cover_by_redirecting_callers(address);
}

bool Placer::cover(FileAddress address, const Effort& effort) {
  return std::ranges::any_of(windows_for(address, effort),
                             [&](const Window& window) { return put_window(window, effort); });
}

std::vector<Window> Placer::windows_for(FileAddress address, const Effort& effort) {
  const CodeStretch& stretch = *code_.analysed_at(address);
  const size_t wanted = stretch.index_of(address);
  std::vector<Window> windows;
  for (size_t first = wanted;; first--) {
    const Instruction& start = stretch.instructions[first];
    const bool has_endbr = start.kind == Instruction::Kind::endbr && effort.kind <= PieceKind::short_jump;
    for (const bool keeps_endbr : {false, true}) {
      if (keeps_endbr && !has_endbr) continue;
      auto window = shape_window(code_, placement_, stretch, {effort.kind, first, wanted, keeps_endbr});
      if (!window || (window->moves_call && !effort.moves_calls)) continue;
      if (window->branches_in.empty() || effort.redirect_depth > 0) windows.push_back(std::move(*window));
    }
    if (first == 0 || effort.kind == PieceKind::abandoned) break;
    if (!windows.empty() && (effort.kind == PieceKind::trap || windows.front().cost == 0)) break;
    const Piece* piece = placement_.piece_at(start.address);
    if (address - start.address >= kLongestLead && (piece == nullptr || piece->range.begin == start.address))
      break;
  }
  std::ranges::stable_sort(windows, {}, &Window::cost);
  return windows;
}

bool Placer::put_window(const Window& window, const Effort& effort) {
  const Placement::Checkpoint before = placement_.checkpoint();
  const Piece& piece = window.piece;
  placement_.put(piece);
  const bool is_entered = piece.kind != PieceKind::short_jump ||
                          put_with_island(piece, piece.patch.begin + kShortJumpSize, effort.makes_room);
  if (is_entered &&
      std::ranges::all_of(window.branches_in, [&](FileAddress branch) { return redirect(branch, effort); })) {
    return true;
  }
  placement_.undo_to(before);
  return false;
}

bool Placer::can_redirect(FileAddress branch) {
  const Instruction& instruction = code_.analysed_at(branch)->holding(branch);
  return instruction.reached && (code_.marks(instruction.range()) & kUntouchable) == 0 &&
         !code_.is_split(instruction);
}

bool Placer::redirect(FileAddress branch) {
  return redirect(branch, entry_ == Entry::jump ? kGreatestEffort : Effort{PieceKind::trap, true, 2, true});
}

bool Placer::redirect(FileAddress branch, const Effort& effort) {
  if (placement_.piece_at(branch) != nullptr) return true;
  if (!can_redirect(branch)) return false;
  if (entry_ != Entry::trap) {
    const CodeStretch& stretch = *code_.analysed_at(branch);
    const Instruction& instruction = stretch.holding(branch);
    const Piece piece{
        .kind = PieceKind::rewritten_branch, .range = instruction.range(), .patch = instruction.range()};
    if (has_long_distance(stretch.bytes_of(instruction))) {
      placement_.put(piece);
      return true;
    }
    if (put_with_island(piece, instruction.end(), false)) return true;
    if (cover(branch, {PieceKind::jump, false, effort.redirect_depth - 1, false})) return true;
    if (effort.makes_room && put_with_island(piece, instruction.end(), true)) return true;
  }
  return effort.kind == PieceKind::trap && cover(branch, {PieceKind::trap});
}

bool Placer::put_with_island(Piece piece, FileAddress jump_end, bool makes_room) {
  piece.island = find_island(jump_end);
  if (!piece.island && makes_room) piece.island = make_room(jump_end, piece.range);
  if (piece.island) placement_.put(piece);
  return piece.island.has_value();
}

// Searches from the top, since a window that ends in a `ret` may want the start of the padding.
std::optional<FileAddress> Placer::free_place(FileRange space, FileAddress jump_end,
                                              const CodeStretch* filler_of) const {
  for (FileAddress end = std::min(space.end, jump_end + kShortReach + kJumpSize);
       end >= space.begin + kJumpSize && end + kShortReach >= jump_end; end = end - 1) {
    const FileRange island{end - kJumpSize, end};
    if (!in_short_reach(jump_end, island.begin) || !placement_.islands_in(island).empty()) continue;
    // An address must not mean both an island and a moved instruction.
    const bool is_free = filler_of != nullptr ? filler_of->holding(island.begin).address != island.begin
                                              : placement_.pieces_in(island).empty();
    if (is_free) return island.begin;
  }
  return std::nullopt;
}

std::optional<FileAddress> Placer::find_island(FileAddress jump_end) {
  const FileRange reach{jump_end - std::min(jump_end.value, kShortReach), jump_end + kShortReach + kJumpSize};
  for (const CodeStretch* stretch : code_.analysed_around(jump_end, kShortReach)) {
    const auto& instructions = stretch->instructions;
    for (size_t index = stretch->index_of(std::max(reach.begin, stretch->range.begin));
         index < instructions.size() && instructions[index].address < reach.end; index++) {
      if (instructions[index].kind != Instruction::Kind::padding) continue;
      const FileAddress begin = instructions[index].address;
      while (index + 1 < instructions.size() && instructions[index + 1].kind == Instruction::Kind::padding &&
             instructions[index + 1].address < reach.end) {
        index++;
      }
      if (const auto place = free_place({begin, instructions[index].end()}, jump_end, nullptr)) return place;
    }
  }
  for (const Piece& piece : placement_.pieces_in(reach)) {
    if (piece.kind != PieceKind::jump) continue;
    if (const auto place = free_place(piece.filler(), jump_end, code_.analysed_at(piece.range.begin)))
      return place;
  }
  return std::nullopt;
}

// Moves some other instructions away, so that their bytes can hold an island.
std::optional<FileAddress> Placer::make_room(FileAddress jump_end, FileRange spared) {
  const FileAddress lowest = jump_end - std::min(jump_end.value, kShortReach);
  std::vector<Window> windows;
  for (const CodeStretch* stretch : code_.analysed_around(jump_end, kShortReach)) {
    for (size_t first = stretch->index_of(std::max(lowest, stretch->range.begin));
         first < stretch->instructions.size() &&
         stretch->instructions[first].address < jump_end + kShortReach;
         first++) {
      if (!stretch->instructions[first].reached) continue;
      for (const uint64_t spare : {kJumpSize, 2 * kJumpSize}) {
        auto window =
            shape_window(code_, placement_, *stretch, {PieceKind::jump, first, first, false, spare});
        if (!window || !window->branches_in.empty() || window->piece.range.overlaps(spared)) break;
        windows.push_back(std::move(*window));
      }
    }
  }
  std::ranges::stable_sort(windows, {}, &Window::cost);
  for (const Window& window : windows) {
    const Piece& host = window.piece;
    if (const auto place = free_place(host.filler(), jump_end, code_.analysed_at(host.range.begin))) {
      placement_.put(host);
      return place;
    }
  }
  return std::nullopt;
}

}  // namespace weft::patch
