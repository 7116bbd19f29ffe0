#include "patch/instruction_map.h"

#include <algorithm>
#include <cstring>

#include "patch/jump_tables.h"
#include "patch/operands.h"
#include "patch/sweep.h"

namespace weft::patch {
namespace {

using Kind = Instruction::Kind;
using Reference = Instruction::Reference;

constexpr uint64_t kLongestImmediate = 4;
constexpr uint64_t kHighestAddress = uint64_t{1} << 62;
constexpr uint64_t kWidestSectionGap = 64;
constexpr uint64_t kLongestWholeGap = 64 << 10;

bool is_short_branch_opcode(uint8_t byte) {
  return byte == 0xeb || (byte >= 0x70 && byte <= 0x7f) || (byte >= 0xe0 && byte <= 0xe3);
}

bool has_unexplained_code(const InstructionMap& code, const CodeStretch& stretch) {
  return std::ranges::any_of(stretch.instructions, [&](const Instruction& instruction) {
    if (instruction.kind == Kind::data && code.marks(instruction.address) != 0) return false;
    return instruction.address < stretch.unit_end && !instruction.reached && !instruction.is_filler();
  });
}

bool has_constant_at(const CodeStretch& stretch, const Instruction& instruction, FileAddress place) {
  constexpr uint64_t kShortestConstant = 4;
  if (place == instruction.address || place + kShortestConstant > instruction.end()) return false;
  const Operands operands(stretch.bytes_of(instruction));
  const auto& raw = operands.instruction().raw;
  const uint64_t offset = place - instruction.address;
  return (raw.disp.size >= 32 && raw.disp.offset == offset && !instruction.is_rip_relative()) ||
         (raw.imm[0].size >= 32 && raw.imm[0].offset == offset && raw.imm[0].is_relative == 0);
}

// The linker's filling between `end` and the next section, if that is code too.
uint64_t slack_after(const symbols::Module& module, FileAddress end, std::span<const FileRange> code) {
  const auto next = std::ranges::lower_bound(code, end, {}, &FileRange::begin);
  if (next == code.end() || next->begin - end > kWidestSectionGap) return 0;
  const FileRange gap{end, next->begin};
  const auto is_in_gap = [&](const symbols::Section& section) { return section.range.overlaps(gap); };
  return std::ranges::any_of(module.sections(), is_in_gap) ? 0 : gap.size();
}

// A program without unwind information is one gap of many megabytes, which must not be decoded whole. Gives
// the length of its first part: up to the end of more int3 padding than any instruction could hold.
size_t first_part_of_gap(std::string_view gap) {
  constexpr size_t kShortestPart = 512;
  constexpr std::string_view kPadding = "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc";
  const std::string_view rest = gap.substr(kShortestPart);
  const auto* padding =
      static_cast<const char*>(memmem(rest.data(), rest.size(), kPadding.data(), kPadding.size()));
  if (padding == nullptr) return gap.size();
  return std::min(gap.find_first_not_of(kPadding.front(), static_cast<size_t>(padding - gap.data())),
                  gap.size());
}

}  // namespace

// It starts from a guess, since a binary search of cold memory misses the cache at each step.
size_t CodeStretch::index_of(FileAddress address) const {
  if (address <= range.begin) return address == range.begin ? 0 : SIZE_MAX;
  const size_t count = instructions.size();
  size_t low = std::min(count - 1,
                        static_cast<size_t>(static_cast<double>(address - range.begin) /
                                            static_cast<double>(range.size()) * static_cast<double>(count)));
  size_t high = low + 1;
  for (size_t step = 2; instructions[low].address > address; step *= 2)
    high = std::exchange(low, low - std::min(low, step));
  for (size_t step = 2; high < count && instructions[high].address <= address; step *= 2)
    low = std::exchange(high, std::min(count, high + step));
  const auto near = std::span(instructions).subspan(low, high - low);
  return low +
         static_cast<size_t>(std::ranges::upper_bound(near, address, {}, &Instruction::address) -
                             near.begin()) -
         1;
}

std::span<const Branch> CodeStretch::branches_to(FileAddress address) const {
  const auto found = std::ranges::equal_range(arrivals, address, {}, &Branch::target);
  return {found.begin(), found.end()};
}

InstructionMap::InstructionMap(const symbols::Module& module, std::span<const FileAddress> system_calls)
    : module_(module),
      areas_(areas_of(module)),
      facts_(areas_.empty() ? 0 : areas_.back().offset + areas_.back().bytes.size()) {
  for (const Area& area : areas_) {
    if (area.bytes.size() > largest_.bytes.size()) largest_ = area;
    cut_stretches(area);
  }
  scan(system_calls);
}

std::vector<InstructionMap::Area> InstructionMap::areas_of(const symbols::Module& module) {
  std::vector<FileRange> ranges;
  for (const symbols::Section& section : module.sections()) {
    if (section.executable) ranges.push_back(section.range);
  }
  if (ranges.empty()) {
    for (const symbols::Segment& segment : module.segments()) {
      if (segment.executable) ranges.push_back(segment.range);
    }
  }
  std::ranges::sort(ranges);
  std::vector<Area> areas;
  size_t offset = 0;
  for (const FileRange range : ranges) {
    const ByteView held = module.bytes_at(range.begin);
    const size_t size = std::min<size_t>(held.size(), range.size() + slack_after(module, range.end, ranges));
    const bool overlaps = !areas.empty() && range.begin < areas.back().range.end;
    if (size == 0 || overlaps || range.begin.value > kHighestAddress || offset + size > CodeFacts::kMostCode)
      continue;
    areas.push_back({{range.begin, range.begin + size},
                     held.first(size),
                     offset,
                     std::min(range.end, range.begin + size)});
    offset += size;
  }
  return areas;
}

void InstructionMap::cut_stretches(const Area& area) {
  const auto units = module_.code_units();
  auto unit = std::ranges::lower_bound(units, area.range.begin, {},
                                       [](const symbols::CodeUnit& each) { return each.range.begin; });
  FileAddress noted = area.range.begin;
  for (FileAddress begin = area.range.begin; begin < area.range.end;) {
    FileAddress unit_end = begin;
    for (; unit != units.end() && unit->range.begin <= begin; ++unit) {
      unit_end = std::max(begin, unit->range.end);
      mark(begin, kEntered);
    }
    const bool is_last = unit == units.end() || unit->range.begin >= area.section_end;
    FileAddress end = is_last ? area.range.end : unit->range.begin;
    const FileAddress gap_end = std::min(end, area.section_end);
    if (unit_end + kLongestWholeGap < gap_end) {
      const FileAddress cut =
          unit_end +
          first_part_of_gap(as_text(area.bytes).substr(unit_end - area.range.begin, gap_end - unit_end));
      if (cut != gap_end) end = cut;
      if (cut - noted > kLongestWholeGap) module_.note_read(cut - std::exchange(noted, cut));
    }
    stretches_.push_back({.range = {begin, end},
                          .unit_end = std::min({unit_end, end, area.section_end}),
                          .bytes = area.bytes.subspan(begin - area.range.begin, end - begin),
                          .slack = end - std::min(end, area.section_end)});
    begin = end;
  }
}

std::optional<size_t> InstructionMap::offset_in_any_area(FileAddress address) const {
  const auto area =
      std::ranges::upper_bound(areas_, address, {}, [](const Area& each) { return each.range.end; });
  if (area == areas_.end() || !area->range.contains(address)) return std::nullopt;
  return area->offset + (address - area->range.begin);
}

FileAddress InstructionMap::address_of(size_t offset) const {
  const Area& area = std::ranges::upper_bound(areas_, offset, {}, &Area::offset)[-1];
  return area.range.begin + (offset - area.offset);
}

ByteView InstructionMap::bytes(FileRange range) const {
  return slice(module_.bytes_at(range.begin), 0, range.size()).value_or(ByteView{});
}

FileAddress InstructionMap::next_taken_address(FileAddress address) const {
  const auto next = std::ranges::upper_bound(taken_addresses_, address);
  return next == taken_addresses_.end() ? FileAddress(UINT64_MAX) : *next;
}

Marks InstructionMap::marks(FileAddress address) const {
  const auto offset = offset_of(address);
  return offset ? facts_.marks(*offset) : 0;
}

Marks InstructionMap::marks(FileRange range) const {
  const auto offset = offset_of(range.begin);
  if (!offset) return 0;
  Marks all = 0;
  const size_t end = std::min(areas_.back().offset + areas_.back().bytes.size(), *offset + range.size());
  for (size_t index = *offset; index < end; index++) all |= facts_.marks(index);
  return all;
}

void InstructionMap::mark(FileAddress address, Marks marks) {
  if (const auto offset = offset_of(address)) facts_.mark(*offset, marks);
}

void InstructionMap::mark(FileRange range, Marks marks) {
  for (FileAddress address = range.begin; address < range.end; address = address + 1) mark(address, marks);
}

bool InstructionMap::is_pinned(const CodeStretch& stretch, FileAddress address) const {
  return (marks(address) & (kEntered | kReferenced)) != 0 || address == stretch.range.begin ||
         (stretch.opaque && address < stretch.unit_end);
}

bool InstructionMap::is_only_branched_to(FileAddress start) {
  // Without sections, the exported symbols have not been marked.
  if (module_.sections().empty() || (marks(start) & kReferenced) != 0) return false;
  const CodeStretch* before = analysed_at(start - 1);
  const bool may_run_in = before == nullptr || before->instructions.back().falls_through();
  return !may_run_in && !facts_.is_way_in(*offset_of(start));
}

bool InstructionMap::is_split(const Instruction& instruction) const {
  return (marks(FileRange{instruction.address + 1, instruction.end()}) & kBranchTarget) != 0;
}

CodeStretch* InstructionMap::stretch_at(FileAddress address) {
  if (last_found_ != nullptr && last_found_->range.contains(address)) return last_found_;
  const auto found = std::ranges::upper_bound(stretches_, address, {},
                                              [](const CodeStretch& each) { return each.range.end; });
  if (found == stretches_.end() || !found->range.contains(address)) return nullptr;
  return last_found_ = &*found;
}

std::span<CodeStretch> InstructionMap::stretches_around(FileRange range, uint64_t distance) {
  const FileAddress low = range.begin - std::min(distance, range.begin.value);
  const CodeStretch* inside = stretch_at(range.begin);
  auto first = inside != nullptr ? stretches_.begin() + (inside - stretches_.data())
                                 : std::ranges::upper_bound(stretches_, low, {}, [](const CodeStretch& each) {
                                     return each.range.end;
                                   });
  while (first != stretches_.begin() && first[-1].range.end > low) --first;
  auto last = first;
  while (last != stretches_.end() && last->range.begin < range.end + distance) ++last;
  return {first, last};
}

const CodeStretch* InstructionMap::decoded_at(FileAddress address) {
  CodeStretch* stretch = stretch_at(address);
  if (stretch != nullptr) decode(*stretch);
  return stretch;
}

const CodeStretch* InstructionMap::analysed_at(FileAddress address) {
  CodeStretch* stretch = stretch_at(address);
  if (stretch != nullptr) analyse(*stretch);
  return stretch;
}

std::vector<const CodeStretch*> InstructionMap::analysed_around(FileAddress address, uint64_t distance) {
  std::vector<const CodeStretch*> found;
  for (CodeStretch& stretch : stretches_around({address, address}, distance)) {
    analyse(stretch);
    found.push_back(&stretch);
  }
  return found;
}

const Instruction* InstructionMap::decoded_instruction(FileAddress address) {
  const CodeStretch* stretch = decoded_at(address);
  if (stretch == nullptr) return nullptr;
  const Instruction& instruction = stretch->holding(address);
  return instruction.address == address && instruction.kind != Kind::data ? &instruction : nullptr;
}

void InstructionMap::decode(CodeStretch& stretch) {
  if (!stretch.instructions.empty()) return;
  const size_t begin = *offset_of(stretch.range.begin);
  module_.note_read(stretch.bytes.size());
  stretch.instructions = sweep(stretch, facts_.marks(begin, begin + stretch.bytes.size()));
  for (const Instruction& instruction : stretch.instructions) {
    stretch.has_indirect_jump |= instruction.kind == Kind::indirect_jump;
    note_references(stretch, instruction);
  }
}

void InstructionMap::note_references(const CodeStretch& stretch, const Instruction& instruction) {
  if (instruction.kind == Kind::data) {
    // It may be code after all, with short branches in it.
    const ByteView bytes = stretch.bytes_of(instruction);
    for (size_t offset = 0; offset + 1 < bytes.size(); offset++) {
      if (!is_short_branch_opcode(bytes[offset])) continue;
      const auto distance = static_cast<uint64_t>(int64_t{static_cast<int8_t>(bytes[offset + 1])});
      mark(instruction.address + offset + 2 + distance, kReferenced);
    }
  } else if (instruction.is_direct_jump()) {
    mark(instruction.target, kBranchTarget);
    CodeStretch* home = stretch_at(instruction.target);
    if (home != nullptr && home->range.begin != instruction.target && !home->analysed) {
      home->arrivals.push_back({instruction.target, instruction.address});
    }
  } else if (instruction.reference == Reference::branch) {
    mark(instruction.target, kBranchTarget | kEntered);
  } else if (instruction.is_rip_relative()) {
    mark(instruction.target, instruction.reference == Reference::address ? kReferenced : kRead);
  }
}

void InstructionMap::analyse(CodeStretch& stretch) {
  if (stretch.analysed) return;
  const size_t begin = *offset_of(stretch.range.begin);
  const size_t end = begin + stretch.bytes.size();
  for (const uint32_t table : facts_.take_tables_near(begin, end)) follow_table_past_its_end(tables_[table]);
  for (CodeStretch& neighbour : stretches_around(stretch.range, kShortBranchSpan)) decode(neighbour);
  check_suspects(stretch);
  std::ranges::sort(stretch.arrivals);
  stretch.analysed = true;
  facts_.unmark(begin, end, kGuessed);
  for (const FileAddress label : stored_labels(*this, stretch)) mark(label, kEntered);
  if (!stretch.has_indirect_jump) return find_reached(stretch);

  for (const FileAddress label : label_table_targets(*this, stretch)) mark(label, kEntered);
  stretch.opaque = has_computed_jump(*this, stretch);
  find_reached(stretch);
  if (stretch.opaque || !has_unexplained_code(*this, stretch)) return;
  // Some jump leads there in a way that we have not understood.
  stretch.opaque = true;
  for (Instruction& instruction : stretch.instructions) {
    if (instruction.kind != Kind::padding || instruction.address >= stretch.unit_end) continue;
    instruction.kind = stretch.bytes_of(instruction)[0] == kInt3 ? Kind::breakpoint : Kind::nop;
  }
}

void InstructionMap::check_suspects(const CodeStretch& stretch) {
  // An immediate after the distance moves the real target up.
  const size_t begin = *offset_of(stretch.range.begin);
  for (const Suspect& suspect :
       facts_.suspects_into(begin - std::min(begin, kLongestImmediate), begin + stretch.bytes.size())) {
    const bool is_start_or_call = suspect.target == begin || suspect.kind == Suspect::Kind::call;
    const bool is_known = is_start_or_call && (facts_.marks(suspect.target) & kEntered) != 0;
    if (!is_known && (suspect.target >= begin || suspect.kind == Suspect::Kind::operand))
      check_suspect(suspect);
  }
}

void InstructionMap::check_suspect(const Suspect& suspect) {
  const FileAddress source = address_of(suspect.source);
  const CodeStretch& home = *decoded_at(source);
  const Instruction& holder = home.holding(source);
  if (holder.kind == Kind::data)
    return facts_.mark(suspect.target, suspect.kind == Suspect::Kind::operand ? kRead : kReferenced);
  if (suspect.kind != Suspect::Kind::address || (facts_.marks(suspect.target) & kReferenced) != 0) return;
  // A table in a gap, or in the function that it serves, may have been taken for instructions.
  const bool may_be_table = source >= home.unit_end || home.range.contains(address_of(suspect.target));
  if (may_be_table || has_constant_at(home, holder, source)) facts_.mark(suspect.target, kReferenced);
}

std::vector<Instruction> InstructionMap::direct_branches_to(FileAddress target) {
  const std::optional<size_t> offset = offset_of(target);
  if (!offset) return {};
  std::vector<Instruction> found;
  const auto consider = [&](const Instruction& instruction) {
    const bool is_branch = instruction.reference == Instruction::Reference::branch;
    if (is_branch && instruction.target == target) found.push_back(instruction);
  };
  for (const Suspect& suspect : facts_.suspects_into(*offset, *offset + 1)) {
    const FileAddress source = address_of(suspect.source);
    if (suspect.kind <= Suspect::Kind::jump) consider(decoded_at(source)->holding(source));
  }
  for (const CodeStretch* stretch : analysed_around(target, kShortBranchSpan)) {
    for (const Instruction& instruction : stretch->instructions) {
      if (instruction.is_direct_jump() && !has_long_distance(stretch->bytes_of(instruction)))
        consider(instruction);
    }
  }
  return found;
}

void InstructionMap::find_reached(CodeStretch& stretch) {
  bool falls_in = false;
  bool after_terminator = false;
  for (Instruction& instruction : stretch.instructions) {
    const Marks here = marks(instruction.address);
    const bool in_unit = instruction.address < stretch.unit_end;
    const bool is_label =
        stretch.has_indirect_jump && in_unit && (here & (kReferenced | kRead)) == kReferenced;
    const bool entered = (here & (kEntered | kBranchTarget)) != 0 || is_label;
    instruction.reached = instruction.kind != Kind::data && (falls_in || entered);
    falls_in = instruction.reached && instruction.falls_through();
    if (after_terminator && instruction.is_filler() && !(stretch.opaque && in_unit) &&
        marks(instruction.range()) == 0) {
      instruction.kind = Kind::padding;
    } else {
      after_terminator = instruction.reached && instruction.is_terminator();
    }
  }
}

}  // namespace weft::patch
