#include "patch/detour_builder.h"

#include <algorithm>

#include "patch/dead_state.h"
#include "patch/relocator.h"

namespace weft::patch {
namespace {

class DetourBuilder {
 public:
  DetourBuilder(const DetourContext& context, std::span<const Piece> pieces)
      : context_(context),
        map_(context.code.map()),
        pieces_(pieces),
        writer_(context.output, context.code_address, detour_.positions),
        relocator_(writer_, context.bias) {}

  Result<layout::Detour> build() {
    for (const Piece& piece : pieces_) {
      if (!piece.is_window()) continue;
      for (const Instruction& instruction : instructions_of(piece)) {
        if (instruction.kind != Instruction::Kind::padding) copies_[instruction.address] = {};
      }
    }
    for (const Piece& piece : pieces_) {
      if (piece.is_window()) WEFT_TRY(write_window(piece));
    }
    for (const Link& link : relocator_.links()) writer_.link(link.end, address_of(link.destination));
    for (const Piece& piece : pieces_) WEFT_TRY(piece.is_window() ? edit_window(piece) : edit_branch(piece));
    for (const auto& [island, target] : islands_) WEFT_TRY(edit_island(island, target));
    std::ranges::sort(detour_.positions, {}, &layout::Position::code);
    return std::move(detour_);
  }

 private:
  // The ways into the copy of one instruction.
  struct Copy {
    RuntimeAddress before_probes;
    RuntimeAddress after_call_body;
  };

  [[nodiscard]] RuntimeAddress runtime(FileAddress address) const {
    return context_.bias.to_runtime(address);
  }

  std::span<const Instruction> instructions_of(const Piece& piece) {
    const CodeStretch& stretch = *map_.analysed_at(piece.range.begin);
    const size_t first = stretch.index_of(piece.range.begin);
    return std::span(stretch.instructions).subspan(first, stretch.index_of(piece.range.end - 1) + 1 - first);
  }

  Destination destination_of(const Instruction& branch) {
    Destination destination{branch.target, copies_.contains(branch.target)};
    const Site* site = context_.placement.sites.find(branch.target);
    destination.skips_call_body =
        site != nullptr && site->has_call_body &&
        std::ranges::binary_search(context_.code.branches_past({branch.target, site->call_arrival}),
                                   branch.address);
    return destination;
  }

  [[nodiscard]] bool calls_abandoned_code(const Instruction& instruction) const {
    const Piece* callee = instruction.kind == Instruction::Kind::call
                              ? context_.placement.pieces().find(instruction.target)
                              : nullptr;
    return callee != nullptr && callee->kind == Piece::Kind::abandoned;
  }

  RuntimeAddress address_of(const Destination& destination) {
    if (!destination.is_copy) return runtime(destination.address);
    const Copy& copy = copies_[destination.address];
    return destination.skips_call_body ? copy.after_call_body : copy.before_probes;
  }

  Result<void> write_window(const Piece& piece) {
    const CodeStretch& stretch = *map_.analysed_at(piece.range.begin);
    runs_on_ = false;
    for (const Instruction& instruction : instructions_of(piece)) {
      if (instruction.kind == Instruction::Kind::padding) continue;
      WEFT_TRY(write_bodies(stretch, instruction.address));
      WEFT_TRY(write_copy(piece, stretch, instruction));
    }
    const FileAddress end = piece.range.end;
    if (runs_on_) relocator_.jump({{runtime(end), false}}, {end, copies_.contains(end)});
    return {};
  }

  Result<void> write_bodies(const CodeStretch& stretch, FileAddress address) {
    Copy& copy = copies_[address];
    copy = {writer_.here(), writer_.here()};
    const Site* found = context_.placement.sites.find(address);
    if (found == nullptr) return {};
    Site site = *found;
    const DeadStateFinding finding = find_dead_state(
        stretch, address, [&](FileAddress other) { return context_.placement.sites.find(other) != nullptr; });
    site.last_seen = finding.last_seen;
    context_.placement.sites.set(address, site);

    if (site.has_call_body) {
      // The other body may read any register.
      const codegen::DeadState dead = site.has_any_body ? codegen::DeadState{} : finding.dead;
      copy.before_probes = WEFT_TRY(write_body({address, site.call_arrival}, dead, false));
      copy.after_call_body = writer_.here();
    }
    if (site.has_any_body) {
      copy.after_call_body = WEFT_TRY(write_body({address, Arrival::any}, finding.dead, site.has_call_body));
      if (!site.has_call_body) copy.before_probes = copy.after_call_body;
    }
    return {};
  }

  // Gives the body's entry, which comes after its cold paths.
  Result<RuntimeAddress> write_body(SiteKey site, codegen::DeadState dead, bool follows_call_body) {
    const Standing standing{{.address = runtime(site.address), .call_probes_ran = follows_call_body}};
    if (runs_on_) writer_.instruction(standing, {kJumpOpcode, 0, 0, 0, 0});
    const RuntimeAddress at = writer_.here();
    codegen::BodyCode body = WEFT_TRY(context_.make_body(site, dead, at));
    const RuntimeAddress entry = body.body.entry;
    if (runs_on_) writer_.link(at, entry);
    writer_.raw(body.bytes);
    writer_.note(entry, standing);
    detour_.bodies.push_back(std::move(body.body));
    runs_on_ = true;
    return entry;
  }

  Result<void> write_copy(const Piece& piece, const CodeStretch& stretch, const Instruction& instruction) {
    const RuntimeAddress address = runtime(instruction.address);
    const Copy& copy = copies_[instruction.address];
    layout::Resumption resumption{address, copy.before_probes, writer_.here(),
                                  piece.patch.contains(instruction.address), copy.after_call_body};
    // A thread in an interrupted system call is just after it, and the kernel may step it back by two bytes.
    if (instruction.address == piece.range.begin && follows_system_call(instruction.address)) {
      resumption.overwritten = false;
    }
    runs_on_ = instruction.falls_through() && !instruction.is_call();
    if (piece.last_stays && instruction.end() == piece.range.end) {
      relocator_.jump({{address, true}}, {instruction.address});
      writer_.note(address, {{address, true}});
      resumption.after_probes = address;
      runs_on_ = false;
    } else if (instruction.is_direct_jump()) {
      relocator_.move_jump(instruction, stretch.bytes_of(instruction), destination_of(instruction));
    } else {
      WEFT_TRY(relocator_.move(instruction, stretch.bytes_of(instruction),
                               {instruction.target, calls_abandoned_code(instruction)}));
    }
    detour_.resumptions.push_back(resumption);
    return {};
  }

  bool follows_system_call(FileAddress address) {
    const CodeStretch* stretch = map_.decoded_at(address - 1);
    return stretch != nullptr && stretch->holding(address - 1).is_immovable();
  }

  layout::Edit& start_edit(FileRange range) {
    const ByteView original = map_.bytes(range);
    detour_.edits.push_back(
        {runtime(range.begin), Bytes(original.begin(), original.end()), Bytes(range.size(), kInt3)});
    return detour_.edits.back();
  }

  layout::Edit& start_branch_edit(const Instruction& branch) {
    layout::Edit& edit = start_edit(branch.range());
    edit.patched = edit.original;
    return edit;
  }

  // Sets the four bytes before `end`.
  static Result<void> put_distance(layout::Edit& edit, RuntimeAddress end, RuntimeAddress target) {
    const auto distance = distance_to(target, end);
    if (!distance) return error("site.code_too_large");
    std::memcpy(&edit.patched[end - edit.address - sizeof(int32_t)], &*distance, sizeof(int32_t));
    return {};
  }

  static Result<void> put_jump(layout::Edit& edit, RuntimeAddress at, RuntimeAddress target) {
    edit.patched[at - edit.address] = kJumpOpcode;
    return put_distance(edit, at + kJumpSize, target);
  }

  Result<void> edit_window(const Piece& piece) {
    if (const Instruction& last = instructions_of(piece).back();
        piece.last_stays && calls_abandoned_code(last))
      WEFT_TRY(
          put_distance(start_branch_edit(last), runtime(last.end()), copies_[last.target].before_probes));
    if (piece.patch.size() == 0) return {};
    layout::Edit& edit = start_edit(piece.patch);
    window_edits_[piece.patch.end] = detour_.edits.size() - 1;
    const RuntimeAddress target = copies_[piece.range.begin].before_probes;
    const Standing standing{{runtime(piece.range.begin), false}};
    if (piece.patch.begin != piece.range.begin) writer_.note(edit.address, standing);
    if (piece.prefix) edit.patched[0] = *piece.prefix;
    if (piece.kind == Piece::Kind::jump) return put_jump(edit, edit.address + (piece.prefix ? 1 : 0), target);
    if (piece.kind == Piece::Kind::short_jump) {
      edit.patched[0] = kShortJumpOpcode;
      if (!piece.borrowed_byte)
        edit.patched[1] = static_cast<uint8_t>(*piece.island - (piece.patch.begin + kShortJumpSize));
      add_island(*piece.island, target, standing);
    } else {
      detour_.traps.push_back({edit.address, target});
    }
    return {};
  }

  Result<void> edit_branch(const Piece& piece) {
    const Instruction& branch = instructions_of(piece).front();
    const Destination destination = destination_of(branch);
    layout::Edit& edit = start_branch_edit(branch);
    if (!piece.island) return put_distance(edit, runtime(branch.end()), address_of(destination));
    edit.patched.back() = static_cast<uint8_t>(*piece.island - branch.end());
    add_island(*piece.island, address_of(destination), {point_after_branch(destination, context_.bias)});
    return {};
  }

  void add_island(FileAddress island, RuntimeAddress target, const Standing& standing) {
    islands_.emplace_back(island, target);
    writer_.note(runtime(island), standing);
  }

  Result<void> edit_island(FileAddress island, RuntimeAddress target) {
    const auto host = window_edits_.upper_bound(island);
    const bool in_filler =
        host != window_edits_.end() && detour_.edits[host->second].address <= runtime(island);
    layout::Edit& edit = in_filler ? detour_.edits[host->second] : start_edit({island, island + kJumpSize});
    return put_jump(edit, runtime(island), target);
  }

  const DetourContext& context_;
  InstructionMap& map_;
  std::span<const Piece> pieces_;
  layout::Detour detour_;
  CodeWriter writer_;
  Relocator relocator_;
  std::map<FileAddress, Copy> copies_;
  std::map<FileAddress, size_t> window_edits_;  // by their end
  std::vector<std::pair<FileAddress, RuntimeAddress>> islands_;
  bool runs_on_ = false;  // the code written last runs into what is written next
};

}  // namespace

Result<layout::Detour> build_detour(const DetourContext& context, std::span<const Piece> pieces) {
  return DetourBuilder(context, pieces).build();
}

}  // namespace weft::patch
