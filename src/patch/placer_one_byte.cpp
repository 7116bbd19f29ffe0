// The ways into an instruction of one byte that has nothing to spare on either side, such as the `ret` of an
// empty function.
#include <algorithm>
#include <array>

#include "patch/placer.h"

namespace weft::patch {
namespace {

// The segment prefixes that 64-bit code ignores, and REX.
constexpr std::array<uint8_t, 20> kIdlePrefixes = {0x26, 0x2e, 0x36, 0x3e, 0x40, 0x41, 0x42,
                                                   0x43, 0x44, 0x45, 0x46, 0x47, 0x48, 0x49,
                                                   0x4a, 0x4b, 0x4c, 0x4d, 0x4e, 0x4f};
// How far before an island the window that holds it may begin.
constexpr uint64_t kLongestHostLead = 32;

}  // namespace

// For a function that only direct calls and jumps lead to.
bool Placer::cover_by_redirecting_callers(FileAddress address) {
  const CodeStretch& stretch = *code_.analysed_at(address);
  if (address != stretch.range.begin || !code_.is_only_branched_to(address)) return false;
  std::optional<Window> window = shape_window(code_, placement_, stretch, {Piece::Kind::trap});
  if (!window || window->piece.range.size() != 1) return false;
  window->piece.kind = Piece::Kind::abandoned;
  for (const Instruction& branch : code_.direct_branches_to(address)) {
    if (branch.is_immovable()) return false;
    window->branches_in.push_back(branch.address);
  }
  return put_window(*window, kGreatestEffort);
}

// The byte becomes the opcode of a short jump, whose distance is the first byte of the window that follows. A
// prefix without effect on that window's jump gives a choice of distances.
bool Placer::cover_by_borrowing(FileAddress address) {
  const CodeStretch& stretch = *code_.analysed_at(address);
  const size_t index = stretch.index_of(address);
  const std::optional<Window> own =
      shape_window(code_, placement_, stretch, {Piece::Kind::trap, index, index});
  const FileAddress next = address + 1;
  const CodeStretch* following = code_.analysed_at(next);
  if (!own || own->piece.range.size() != 1 || following == nullptr || !following->holding(next).reached)
    return false;

  const Placement::Checkpoint before = placement_.checkpoint();
  if ((placement_.window_at(next) != nullptr || cover_by_jump(next)) && borrow_next_byte(own->piece))
    return true;
  placement_.undo_to(before);
  const size_t first = following->index_of(next);
  return std::ranges::any_of(kIdlePrefixes, [&](uint8_t prefix) {
    const std::optional<Window> lender =
        shape_window(code_, placement_, *following, {.first = first, .wanted = first, .prefix = prefix});
    if (lender && put_window(*lender, kGreatestEffort) && borrow_next_byte(own->piece)) return true;
    placement_.undo_to(before);
    return false;
  });
}

// A failure leaves its changes for the caller to undo.
bool Placer::borrow_next_byte(Piece piece) {
  const Piece* lender = placement_.pieces().find(piece.range.end);
  piece.kind = Piece::Kind::short_jump;
  piece.borrowed_byte = lender != nullptr ? lender->first_byte() : std::nullopt;
  if (!piece.borrowed_byte || placement_.piece_at(piece.range.begin) != nullptr) return false;
  const auto distance = static_cast<uint64_t>(int64_t{static_cast<int8_t>(*piece.borrowed_byte)});
  const FileAddress island = piece.range.begin + kShortJumpSize + distance;
  // From here on, the lender keeps its first byte.
  placement_.put(piece);
  if (!make_room_at(island) || !placement_.islands_in({island, island + kJumpSize}).empty()) return false;
  const Piece* placed = placement_.pieces().find(piece.range.begin);
  if (placed == nullptr || !placed->borrowed_byte) return false;
  piece.island = island;
  placement_.put(piece);
  return true;
}

bool Placer::make_room_at(FileAddress island) {
  const FileRange room{island, island + kJumpSize};
  const CodeStretch* stretch = code_.analysed_at(island);
  if (stretch == nullptr || room.end > stretch->range.end) return false;
  const size_t holder = stretch->index_of(island);
  const auto held =
      std::span(stretch->instructions).subspan(holder, stretch->index_of(room.end - 1) + 1 - holder);
  const auto is_padding = [](const Instruction& it) { return it.kind == Instruction::Kind::padding; };
  if (std::ranges::all_of(held, is_padding) && placement_.pieces_in(room).empty()) return true;
  // An address must not mean both an island and a moved instruction.
  if (held.front().address == island) return false;

  for (size_t first = holder + 1; first-- > 0;) {
    const Instruction& start = stretch->instructions[first];
    if (island - start.address > kLongestHostLead) break;
    if (!start.reached || island - start.address < kJumpSize) continue;
    const std::optional<Window> host =
        shape_window(code_, placement_, *stretch,
                     {.first = first, .wanted = first, .spare_bytes = island - start.address});
    const bool holds_it = host && host->piece.filler().begin <= island && room.end <= host->piece.patch.end;
    if (holds_it && put_window(*host, kGreatestEffort)) return true;
  }
  return false;
}

}  // namespace weft::patch
