#include "patch/placement.h"

namespace weft::patch {
namespace {

template <typename Value, typename RangeOf>
std::vector<Value> overlapping(const std::map<FileAddress, Value>& map, FileRange range, RangeOf range_of) {
  std::vector<Value> found;
  auto each = map.lower_bound(range.begin);
  if (each != map.begin() && range_of(std::prev(each)->second).end > range.begin) --each;
  for (; each != map.end() && each->first < range.end; ++each) found.push_back(each->second);
  return found;
}

}  // namespace

const Piece* Placement::piece_at(FileAddress address) const {
  const auto after = pieces_.all().upper_bound(address);
  if (after == pieces_.all().begin()) return nullptr;
  const Piece& piece = std::prev(after)->second;
  return piece.range.contains(address) ? &piece : nullptr;
}

const Piece* Placement::window_at(FileAddress address) const {
  const Piece* piece = piece_at(address);
  return piece != nullptr && piece->is_window() ? piece : nullptr;
}

std::vector<Piece> Placement::pieces_in(FileRange range) const {
  return overlapping(pieces_.all(), range, [](const Piece& piece) { return piece.range; });
}

std::vector<FileRange> Placement::islands_in(FileRange range) const {
  return overlapping(islands_.all(), range, [](FileRange island) { return island; });
}

std::vector<FileAddress> Placement::sites_in(FileRange range) const {
  std::vector<FileAddress> found;
  const auto end = sites.all().end();
  for (auto site = sites.all().lower_bound(range.begin); site != end && site->first < range.end; ++site) {
    found.push_back(site->first);
  }
  return found;
}

void Placement::put(const Piece& piece) {
  for (const Piece& replaced : pieces_in(piece.range)) remove(replaced.range.begin);
  pieces_.set(piece.range.begin, piece);
  if (piece.island) islands_.set(*piece.island, {*piece.island, *piece.island + kJumpSize});
}

void Placement::assign(const Piece& piece) { pieces_.set(piece.range.begin, piece); }

void Placement::remove(FileAddress begin) {
  const Piece* piece = pieces_.find(begin);
  if (piece != nullptr && piece->island) islands_.erase(*piece->island);
  pieces_.erase(begin);
}

void Placement::undo_to(Checkpoint checkpoint) {
  pieces_.undo_to(checkpoint.pieces);
  islands_.undo_to(checkpoint.islands);
}

void Placement::undo_all() {
  undo_to({});
  sites.undo_to(0);
  detours.undo_to(0);
}

void Placement::keep() {
  pieces_.keep();
  islands_.keep();
  sites.keep();
  detours.keep();
}

}  // namespace weft::patch
