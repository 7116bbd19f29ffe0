#include "patch/window.h"

#include <algorithm>

namespace weft::patch {
namespace {

using Kind = Instruction::Kind;

constexpr uint64_t kLongestWindow = 128;

constexpr size_t kInstructionCost = 1;
constexpr size_t kTakenJumpCost = 16;
constexpr size_t kRedirectCost = 24;
constexpr size_t kLostEndbrCost = 100;
constexpr size_t kMovedCallCost = 400;  // its return, and the next one, are mispredicted

uint64_t head_size(Piece::Kind kind, const Instruction& first) {
  if (kind == Piece::Kind::jump) return kJumpSize;
  if (kind == Piece::Kind::short_jump) return kShortJumpSize;
  return kind == Piece::Kind::abandoned && (first.is_call() || first.is_immovable()) ? 0 : 1;
}

class Shaper {
 public:
  Shaper(const InstructionMap& code, const Placement& placement, const CodeStretch& stretch,
         const WindowRequest& request)
      : code_(code), placement_(placement), stretch_(stretch), request_(request) {}

  std::optional<Window> shape() {
    const Instruction& first = stretch_.instructions[request_.first];
    if (first.kind == Kind::padding || (request_.kind == Piece::Kind::abandoned && !can_abandon())) return {};
    const FileAddress head = request_.keeps_endbr ? first.end() : first.address;
    window_.piece = {.kind = request_.kind,
                     .range = {first.address, first.address},
                     .patch = {head, head},
                     .prefix = request_.prefix};
    if (!keeps_borrowed_byte()) return {};
    head_end_ = head + (window_.piece.prefix ? 1 : 0) + head_size(request_.kind, first);
    if (!find_end() || !find_patch_end() || !spares_islands() || !find_branches_in()) return {};
    add_costs(first);
    return std::move(window_);
  }

 private:
  [[nodiscard]] const Instruction& last() const { return stretch_.instructions[last_]; }

  [[nodiscard]] bool can_abandon() const {
    return request_.first > 0 && !stretch_.instructions[request_.first - 1].falls_through() &&
           stretch_.instructions[request_.first].reached;
  }

  bool keeps_borrowed_byte() {
    Piece& piece = window_.piece;
    const Piece* before = placement_.piece_at(piece.range.begin - 1);
    if (before == nullptr || !before->borrowed_byte) return true;
    const Piece* lender = placement_.piece_at(piece.range.begin);
    if (lender != nullptr && piece.kind == Piece::Kind::jump) piece.prefix = lender->prefix;
    return piece.first_byte() == before->borrowed_byte;
  }

  bool find_end() {
    FileRange& range = window_.piece.range;
    range.end = std::max(head_end_ + request_.spare_bytes, stretch_.instructions[request_.wanted].end());
    for (last_ = request_.first; last_ < stretch_.instructions.size(); last_++) {
      if (!can_hold(last_)) return false;
      if (last().kind != Kind::padding) range.end = std::max(range.end, last().end());
      if (const Piece* piece = placement_.piece_at(last().address)) {
        if (piece->range.begin < range.begin) return false;
        range.end = std::max(range.end, piece->range.end);
      }
      if (range.end <= last().end()) return range.size() <= kLongestWindow;
      if (last().ends_window()) return false;
    }
    return false;
  }

  [[nodiscard]] bool can_hold(size_t index) const {
    const Instruction& instruction = stretch_.instructions[index];
    if (instruction.kind == Kind::data) return false;
    if (instruction.kind == Kind::padding) return true;
    // What the wanted instruction runs into is code, even if we do not know how that one is reached.
    const bool follows_wanted = index == request_.wanted ||
                                (index > request_.wanted && stretch_.instructions[index - 1].falls_through());
    if (!instruction.reached && !follows_wanted) return false;
    if ((code_.marks(instruction.range()) & kUntouchable) != 0) return false;
    return request_.kind == Piece::Kind::trap || !code_.is_split(instruction);
  }

  bool find_patch_end() {
    Piece& piece = window_.piece;
    const bool fits_before_last = head_end_ + request_.spare_bytes <= last().address;
    if (last().is_immovable() && !fits_before_last) return false;
    piece.last_stays = fits_before_last && (last().is_immovable() || last().is_call());
    window_.moves_call = last().is_call() && !piece.last_stays;
    piece.patch.end = piece.last_stays ? last().address : piece.range.end;
    if (piece.kind != Piece::Kind::trap) return true;
    // A trap changes one byte, so it cannot stand for more than one instruction.
    piece.patch.end = head_end_;
    return last_ == request_.first + (piece.last_stays ? 1 : 0);
  }

  // Islands may only stay in filler that they were in before.
  [[nodiscard]] bool spares_islands() const {
    return std::ranges::all_of(placement_.islands_in(window_.piece.range), [&](FileRange island) {
      return island.begin >= head_end_ && island.end <= window_.piece.patch.end &&
             placement_.piece_at(island.begin) != nullptr;
    });
  }

  bool find_branches_in() {
    const size_t first_closed = request_.first + (request_.kind == Piece::Kind::abandoned ? 0 : 1);
    for (size_t index = first_closed; index <= last_; index++) {
      const Instruction& instruction = stretch_.instructions[index];
      if (instruction.kind == Kind::padding) continue;
      if (code_.is_pinned(stretch_, instruction.address)) return false;
      for (const Branch& branch : stretch_.branches_to(instruction.address)) {
        if (window_.piece.range.contains(branch.source) || placement_.piece_at(branch.source) != nullptr)
          continue;
        window_.branches_in.push_back(branch.source);
      }
    }
    return true;
  }

  void add_costs(const Instruction& first) {
    size_t& cost = window_.cost;
    cost = (last_ - request_.first) * kInstructionCost + window_.branches_in.size() * kRedirectCost;
    if (last().falls_through()) cost += kTakenJumpCost;
    // A body's cold paths come before its entry, so code that runs into it must jump over them.
    if (request_.first != request_.wanted) cost += kTakenJumpCost;
    if (first.kind == Kind::endbr && !request_.keeps_endbr) cost += kLostEndbrCost;
    if (window_.moves_call) cost += kMovedCallCost;
  }

  const InstructionMap& code_;
  const Placement& placement_;
  const CodeStretch& stretch_;
  const WindowRequest& request_;
  Window window_;
  FileAddress head_end_;
  size_t last_ = 0;
};

}  // namespace

std::optional<Window> shape_window(const InstructionMap& code, const Placement& placement,
                                   const CodeStretch& stretch, const WindowRequest& request) {
  return Shaper(code, placement, stretch, request).shape();
}

}  // namespace weft::patch
