#include "patch/grouping.h"

#include <algorithm>

namespace weft::patch {
namespace {

class Grouper {
 public:
  Grouper(ModuleCode::State& code, const Placement& placement) : code_(code), placement_(placement) {}

  Grouping run(std::span<const FileAddress> stale) {
    for (const auto& change : placement_.pieces().changes()) {
      if (change.before) replace(change.before->detour);
      add(placement_.pieces().find(change.key));
    }
    for (const FileAddress address : stale) add(placement_.piece_at(address));
    for (size_t index = 0; index < members_.size(); index++) {
      replace(members_[index].piece->detour);
      for (const FileAddress address : needs_of(*members_[index].piece)) {
        const auto other = add(placement_.piece_at(address));
        if (other) members_[leader_of(*other)].leader = leader_of(index);
      }
    }
    std::map<size_t, size_t> group_of_leader;
    for (const auto& [begin, index] : indexes_) {
      const auto [group, is_new] = group_of_leader.try_emplace(leader_of(index), grouping_.groups.size());
      if (is_new) grouping_.groups.emplace_back();
      grouping_.groups[group->second].push_back(*members_[index].piece);
    }
    return std::move(grouping_);
  }

 private:
  struct Member {
    const Piece* piece;
    size_t leader;
  };

  // Addresses in the pieces that this one cannot work without.
  std::vector<FileAddress> needs_of(const Piece& piece) {
    std::vector<FileAddress> needs =
        piece.is_window() ? branches_into(code_, placement_, piece)
                          : std::vector{code_.map().decoded_instruction(piece.range.begin)->target};
    if (piece.island) needs.push_back(*piece.island);
    if (piece.borrowed_byte) needs.push_back(piece.range.end);
    return needs;
  }

  std::optional<size_t> add(const Piece* piece) {
    if (piece == nullptr) return std::nullopt;
    const auto [found, is_new] = indexes_.try_emplace(piece->range.begin, members_.size());
    if (is_new) members_.push_back({piece, members_.size()});
    return found->second;
  }

  void replace(layout::DetourId detour) {
    if (detour == 0 || !grouping_.replaced.insert(detour).second) return;
    for (const FileAddress begin : *placement_.detours.find(detour)) add(placement_.piece_at(begin));
  }

  size_t leader_of(size_t index) {
    while (members_[index].leader != index) {
      index = members_[index].leader = members_[members_[index].leader].leader;
    }
    return index;
  }

  ModuleCode::State& code_;
  const Placement& placement_;
  std::vector<Member> members_;
  std::map<FileAddress, size_t> indexes_;
  Grouping grouping_;
};

}  // namespace

std::vector<FileAddress> branches_into(ModuleCode::State& code, const Placement& placement,
                                       const Piece& window) {
  const CodeStretch& stretch = *code.map().analysed_at(window.range.begin);
  const FileAddress first = window.range.begin + (window.kind == Piece::Kind::abandoned ? 0 : 1);
  std::vector<FileAddress> sources;
  for (auto branch = std::ranges::lower_bound(stretch.arrivals, first, {}, &Branch::target);
       branch != stretch.arrivals.end() && branch->target < window.range.end; ++branch) {
    // One that skips a lock prefix passes a trap by.
    if (stretch.holding(branch->target).address == branch->target) sources.push_back(branch->source);
  }
  if (first == stretch.range.begin) {
    for (const Instruction& branch : code.map().direct_branches_to(first)) sources.push_back(branch.address);
  }
  for (const FileAddress site : placement.sites_in(window.range)) {
    const Site& bodies = *placement.sites.find(site);
    if (bodies.has_call_body)
      std::ranges::copy(code.branches_past({site, bodies.call_arrival}), std::back_inserter(sources));
  }
  return sources;
}

Grouping group_pieces(ModuleCode::State& code, const Placement& placement,
                      std::span<const FileAddress> stale) {
  return Grouper(code, placement).run(stale);
}

}  // namespace weft::patch
