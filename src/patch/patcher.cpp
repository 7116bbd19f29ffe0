#include "patch/patcher.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "patch/dead_state.h"
#include "patch/detour_builder.h"
#include "patch/grouping.h"
#include "patch/placer.h"
#include "patch/relocator.h"

namespace weft::patch {
namespace {

// How much code a plan is taken to make, when judging whether all of it will be in reach.
constexpr uint64_t kCodeAllowance = 1 << 20;
constexpr uint64_t kCodeAllowancePerSite = 1024;

layout::DetourId next_detour_id() {
  static std::atomic<layout::DetourId> last = 0;
  return ++last;
}

bool is_in_reach(const symbols::Module& module, LoadBias bias, RuntimeRange code) {
  return std::ranges::all_of(module.segments(), [&](const symbols::Segment& segment) {
    const RuntimeRange range = bias.to_runtime(segment.range);
    return !segment.executable || (distance_to(code.end, range.begin) && distance_to(code.begin, range.end));
  });
}

bool& body_flag(Site& site, Arrival arrival) {
  return arrival == Arrival::any ? site.has_any_body : site.has_call_body;
}

// One call of Patcher::plan.
class Planning {
 public:
  Planning(ModuleCode& module_code, Placement& placement, LoadBias bias, const Patcher::Options& options,
           bool in_reach)
      : module_code_(module_code),
        code_(module_code.state()),
        map_(code_.map()),
        placement_(placement),
        bias_(bias),
        options_(options),
        in_reach_(in_reach) {}

  void drop(SiteKey key) {
    if (!forget(key)) return;
    if (const Piece* window = placement_.window_at(key.address)) dissolve(window->detour);
  }

  void change(SiteKey key) {
    if (const Result<void> allowed = check(key); !allowed) {
      drop(key);
      update_.outcomes.push_back({key, allowed.error()});
      return;
    }
    const Site* known = placement_.sites.find(key.address);
    if (known == nullptr) remake_bodies_that_saw(key.address);
    Site site = known != nullptr ? *known : Site{};
    body_flag(site, key.arrival) = true;
    if (key.arrival != Arrival::any) site.call_arrival = key.arrival;
    placement_.sites.set(key.address, site);
    unplaced_.insert(key.address);
    stale_.push_back(key.address);
    // The code may be in reach this time, or the probe that allowed a trap may have gone.
    const Piece* window = placement_.window_at(key.address);
    if (window != nullptr && window->kind == Piece::Kind::trap && entry_at(key.address) != Entry::trap)
      dissolve(window->detour);
  }

  Result<PatchUpdate> finish(const BodyMaker& make_body) {
    Grouping grouping;
    do {
      place();
      if (options_.stops_at_refusals && !update_.outcomes.empty()) return std::move(update_);
      grouping = group_pieces(code_, placement_, stale_);
    } while (!in_reach_ && dissolve_jumps(grouping));

    for (const layout::DetourId id : grouping.replaced) {
      placement_.detours.erase(id);
      update_.removed.push_back(id);
    }
    update_.added.reserve(grouping.groups.size());
    update_.outcomes.reserve(update_.outcomes.size() + stale_.size());
    const DetourContext context{code_, placement_, bias_, make_body, options_.code_address, update_.code};
    for (std::vector<Piece>& group : grouping.groups) {
      const RuntimeAddress begin = options_.code_address + update_.code.size();
      update_.added.push_back(WEFT_TRY(build_detour(context, group)));
      update_.added.back().code = {begin, options_.code_address + update_.code.size()};
      update_.added.back().id = record(group);
      for (const Piece& piece : std::exchange(group, {})) report(piece);
    }
    return std::move(update_);
  }

 private:
  [[nodiscard]] Entry entry_at(FileAddress address) const {
    const Site& site = *placement_.sites.find(address);
    return std::max(site.has_call_body ? options_.entry_of({address, site.call_arrival}) : Entry::jump,
                    site.has_any_body ? options_.entry_of({address, Arrival::any}) : Entry::jump);
  }

  Placer placer_with(Entry entry) { return {map_, placement_, in_reach_ ? entry : Entry::trap}; }

  // Fails with `otherwise` if not even a trap would do.
  template <typename Step>
  Result<void> attempt(FileAddress site, const Step& step, const Error& otherwise) {
    const Entry entry = entry_at(site);
    const Placement::Checkpoint before = placement_.checkpoint();
    if ((in_reach_ || entry != Entry::jump) && step(placer_with(entry))) return {};
    const bool trap_would_do = entry == Entry::jump && step(placer_with(Entry::any));
    placement_.undo_to(before);
    if (!trap_would_do) return otherwise;
    return in_reach_ ? error("site.needs_trap", {{"address", Hex{site.value}}})
                     : error("site.needs_trap_to_reach");
  }

  Result<void> check(SiteKey key) {
    const Hex address{key.address.value};
    const CodeStretch* stretch = map_.analysed_at(key.address);
    if (stretch != nullptr) WEFT_TRY(check_touchable(stretch->holding(key.address), address));
    WEFT_TRY(module_code_.check_instruction_start(key.address));
    const Instruction& instruction = stretch->holding(key.address);
    const bool may_be_data = !instruction.reached && !stretch->opaque && key.address < stretch->unit_end;
    if (instruction.kind == Instruction::Kind::padding || may_be_data) {
      return error("site.never_reached", {{"address", address}});
    }
    if (!in_reach_ && !can_move_far(instruction, stretch->bytes_of(instruction))) {
      return error("site.cannot_move_far", {{"address", address}});
    }
    if (key.arrival == Arrival::any) return {};
    const bool has_table = key.arrival == Arrival::call && code_.flow_of(key.address).table_leads_to_entry;
    const auto can_redirect = [&](FileAddress branch) {
      return placer_with(Entry::any).can_redirect(branch);
    };
    if (has_table || !std::ranges::all_of(code_.branches_past(key), can_redirect))
      return ways_cannot_be_told(key);
    return {};
  }

  static Error ways_cannot_be_told(SiteKey key) {
    const Hex address{key.address.value};
    return key.arrival == Arrival::call ? error("site.loop_at_entry", {{"address", address}})
                                        : error("site.paths_join", {{"address", address}});
  }

  Result<void> check_touchable(const Instruction& instruction, Hex address) {
    const Marks marks = map_.marks(instruction.range());
    if ((marks & kRseq) != 0) return error("site.in_rseq", {{"address", address}});
    if ((marks & kSignalReturn) != 0) return error("site.signal_return", {{"address", address}});
    if ((marks & kRelocated) != 0) return error("site.text_relocation", {{"address", address}});
    return {};
  }

  // Says whether there was such a site.
  bool forget(SiteKey key) {
    const Site* known = placement_.sites.find(key.address);
    if (known == nullptr) return false;
    Site site = *known;
    if (!std::exchange(body_flag(site, key.arrival), false)) return false;
    if (site.has_call_body || site.has_any_body) {
      placement_.sites.set(key.address, site);
    } else {
      placement_.sites.erase(key.address);
    }
    return true;
  }

  void remake_bodies_that_saw(FileAddress address) {
    for (const FileAddress earlier :
         placement_.sites_in({address - std::min(address.value, kDeadStateReach), address})) {
      if (placement_.sites.find(earlier)->last_seen >= address) stale_.push_back(earlier);
    }
  }

  // Only before anything is placed, while a detour's pieces are still its own.
  void dissolve(layout::DetourId detour) {
    for (const FileAddress begin : *placement_.detours.find(detour)) {
      if (const Piece* piece = placement_.pieces().find(begin)) dissolve(*piece);
    }
  }

  void dissolve(const Piece& piece) {
    for (const FileAddress site : placement_.sites_in(piece.range)) unplaced_.insert(site);
    placement_.remove(piece.range.begin);
  }

  // Jumps that were placed earlier cannot lead to code that is out of reach.
  bool dissolve_jumps(const Grouping& grouping) {
    bool dissolved = false;
    for (const std::vector<Piece>& group : grouping.groups) {
      if (std::ranges::all_of(group, [](const Piece& piece) { return piece.kind == Piece::Kind::trap; }))
        continue;
      for (const Piece& piece : group) dissolve(piece);
      dissolved = true;
    }
    return dissolved;
  }

  void place() {
    std::erase_if(unplaced_, [&](FileAddress address) { return placement_.sites.find(address) == nullptr; });
    // Plain jumps go first, so that islands do not take the padding that they need.
    std::vector<FileAddress> harder;
    for (const FileAddress address : unplaced_) {
      const Piece* window = placement_.window_at(address);
      const bool is_covered = window != nullptr ? window->kind != Piece::Kind::trap
                                                : placer_with(entry_at(address)).cover_plainly(address);
      if (!is_covered) harder.push_back(address);
    }
    for (const FileAddress address : harder) cover(address);
    for (const FileAddress address : std::exchange(unplaced_, {})) redirect_branches_past(address);
  }

  void cover(FileAddress address) {
    const auto step = [&](Placer placer) { return placer.cover(address); };
    const Result<void> covered =
        attempt(address, step, error("site.immovable", {{"address", Hex{address.value}}}));
    if (covered) return;
    for (const Arrival arrival : {placement_.sites.find(address)->call_arrival, Arrival::any})
      refuse({address, arrival}, covered.error());
  }

  void redirect_branches_past(FileAddress address) {
    const Site* site = placement_.sites.find(address);
    if (site == nullptr || !site->has_call_body) return;
    const SiteKey key{address, site->call_arrival};
    const std::vector<FileAddress> branches = code_.branches_past(key);
    if (branches.empty()) return;
    const auto step = [&](Placer placer) {
      return std::ranges::all_of(branches, [&](FileAddress branch) { return placer.redirect(branch); });
    };
    if (const Result<void> done = attempt(address, step, ways_cannot_be_told(key)); !done)
      refuse(key, done.error());
  }

  void refuse(SiteKey key, const Error& reason) {
    if (forget(key)) update_.outcomes.push_back({key, reason});
  }

  layout::DetourId record(std::vector<Piece>& group) {
    const layout::DetourId id = next_detour_id();
    std::vector<FileAddress> begins;
    for (Piece& piece : group) {
      piece.detour = id;
      placement_.assign(piece);
      begins.push_back(piece.range.begin);
    }
    placement_.detours.set(id, std::move(begins));
    return id;
  }

  trace::Method method_of(const Piece& window) {
    if (window.kind == Piece::Kind::trap) return trace::Method::trap;
    trace::Method method = window.kind == Piece::Kind::jump ? trace::Method::jump : trace::Method::short_jump;
    for (const FileAddress branch : branches_into(code_, placement_, window)) {
      if (window.range.contains(branch)) continue;
      // A trap that is there for a site of its own is that site's to report.
      if (placement_.piece_at(branch)->kind == Piece::Kind::trap &&
          placement_.sites.find(branch) == nullptr) {
        return trace::Method::trap;
      }
      method = trace::Method::redirect;
    }
    return method;
  }

  [[nodiscard]] Error why_trap(const Piece& window, FileAddress site) const {
    if (entry_at(site) == Entry::trap) return error("site.traps_requested");
    if (!in_reach_) return error("site.out_of_reach");
    if (window.kind != Piece::Kind::trap)
      return error("site.loop_needs_trap", {{"address", Hex{site.value}}});
    return error("site.no_room", {{"address", Hex{site.value}}});
  }

  void report(const Piece& piece) {
    const std::vector<FileAddress> sites = placement_.sites_in(piece.range);
    if (sites.empty()) return;
    const trace::Method method = method_of(piece);
    for (const FileAddress address : sites) {
      Site site = *placement_.sites.find(address);
      for (const Arrival arrival : {site.call_arrival, Arrival::any}) {
        if (!body_flag(site, arrival)) continue;
        update_.outcomes.push_back({{address, arrival}, method});
        if (method == trace::Method::trap) update_.outcomes.back().why_trap = why_trap(piece, address);
      }
    }
  }

  ModuleCode& module_code_;
  ModuleCode::State& code_;
  InstructionMap& map_;
  Placement& placement_;
  LoadBias bias_;
  Patcher::Options options_;
  bool in_reach_;
  std::set<FileAddress> unplaced_;
  std::vector<FileAddress> stale_;  // sites whose bodies must be made again
  PatchUpdate update_;
};

}  // namespace

struct Patcher::State {
  std::shared_ptr<ModuleCode> code;
  LoadBias bias;
  Placement placement;
};

Patcher::Patcher(std::shared_ptr<ModuleCode> code, LoadBias bias)
    : state_(std::make_unique<State>(State{std::move(code), bias})) {}

Patcher::Patcher(const Patcher& other) : state_(std::make_unique<State>(*other.state_)) {}
Patcher::Patcher(Patcher&& other) noexcept = default;
Patcher::~Patcher() = default;

Result<PatchUpdate> Patcher::plan(std::span<const SiteKey> changed, std::span<const SiteKey> dropped,
                                  const BodyMaker& make_body, const Options& options) {
  state_->placement.undo_all();
  const uint64_t allowance = options.room.value_or(kCodeAllowance + changed.size() * kCodeAllowancePerSite);
  const bool in_reach = is_in_reach(*state_->code->state().module, state_->bias,
                                    {options.code_address, options.code_address + allowance});
  Planning planning(*state_->code, state_->placement, state_->bias, options, in_reach);
  for (const SiteKey site : dropped) planning.drop(site);
  for (const SiteKey site : changed) planning.change(site);
  Result<PatchUpdate> update = planning.finish(make_body);
  if (!update) state_->placement.undo_all();
  return update;
}

void Patcher::commit() { state_->placement.keep(); }

}  // namespace weft::patch
