#include "symbols/stack_rules.h"

#include <algorithm>
#include <tuple>

#include "symbols/code_description.h"
#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

using namespace std::string_view_literals;

// mov $SYS_rt_sigreturn, %rax; syscall
constexpr std::string_view kSignalReturn = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv;
// More would take seconds. Such a module has runtime tables of its own, as a stripped Go program has.
constexpr uint64_t kMostInferredBytes = 1 << 20;
// A shorter gap without a symbol is padding.
constexpr uint64_t kShortestGap = 16;

// Code that is in no unwind entry, without the linker's stubs.
std::vector<FileRange> code_without_rules(const Module& module) {
  std::vector<FileRange> covered;
  for (const UnwindEntry& entry : module.state().unwind_entries()) covered.push_back(entry.range);
  const ElfFile* debug_file = module.state().dwarf_file();
  if (debug_file != nullptr && debug_file->find_section(".debug_frame") != nullptr) {
    for (const CodeUnit& unit : module.code_units()) {
      if (module.state().call_frame_at(unit.range.begin)) covered.push_back(unit.range);
    }
    std::ranges::sort(covered, {}, &FileRange::begin);
  }
  std::vector<FileRange> gaps;
  uint64_t size = 0;
  const auto add_gap = [&](FileAddress begin, FileAddress end) {
    if (begin >= end || (end - begin < kShortestGap && module.code_unit_at(end - 1) == nullptr)) return;
    gaps.push_back({begin, end});
    size += end - begin;
  };
  for (const Section& section : module.sections()) {
    if (!section.executable || stub_section_at(module, section.range.begin) != nullptr) continue;
    FileAddress free_from = section.range.begin;
    for (auto range = std::ranges::lower_bound(covered, free_from, {}, &FileRange::begin);
         range != covered.end() && range->begin < section.range.end; ++range) {
      add_gap(free_from, range->begin);
      free_from = std::max(free_from, range->end);
    }
    add_gap(free_from, section.range.end);
  }
  std::ranges::sort(gaps, {}, &FileRange::begin);
  return size <= kMostInferredBytes ? gaps : std::vector<FileRange>();
}

UnwindRow row_in(std::span<const UnwindRow> rows, FileAddress address) {
  const auto after = std::ranges::upper_bound(rows, address, {}, &UnwindRow::address);
  UnwindRow row = after != rows.begin() ? *std::prev(after) : UnwindRow();
  row.address = address;
  return row;
}

// Takes the rules of `lower` wherever `upper` has none.
std::vector<UnwindRow> overlaid(std::span<const UnwindRow> upper, std::span<const UnwindRow> lower) {
  std::vector<UnwindRow> table;
  table.reserve(upper.size() + lower.size());
  UnwindRow above;
  UnwindRow below;
  while (!upper.empty() || !lower.empty()) {
    const bool is_upper = lower.empty() || (!upper.empty() && upper.front().address < lower.front().address);
    std::span<const UnwindRow>& rest = is_upper ? upper : lower;
    const FileAddress address = ((is_upper ? above : below) = rest.front()).address;
    rest = rest.subspan(1);
    UnwindRow row = above.base != UnwindRow::Base::unknown ? above : below;
    row.address = address;
    add_unwind_row(table, row);
  }
  return table;
}

// A return address is looked up by the byte before it, which counts as the stub's.
std::vector<UnwindRow> signal_return_rules(const Module& module, std::span<const FileRange> ranges) {
  std::vector<UnwindRow> rows;
  for (const FileRange range : ranges) {
    const std::string_view code = as_text(module.bytes_at(range.begin)).substr(0, range.size());
    for (size_t at = code.find(kSignalReturn); at != std::string_view::npos;
         at = code.find(kSignalReturn, at + 1)) {
      add_unwind_row(rows, {range.begin + at - 1, UnwindRow::Base::signal_frame});
      add_unwind_row(rows, {range.begin + at + kSignalReturn.size()});
    }
  }
  return rows;
}

std::vector<UnwindRow> stub_rules(const Module& module) {
  std::vector<UnwindRow> rows;
  for (const Section& section : module.sections()) {
    if (!section.executable || stub_section_at(module, section.range.begin) != &section) continue;
    if (!rows.empty() && section.range.begin < rows.back().address) continue;
    add_unwind_row(
        rows, {section.range.begin, section.name == ".plt" ? UnwindRow::Base::plt : UnwindRow::Base::rsp, 8});
    add_unwind_row(rows, {section.range.end});
  }
  return rows;
}

const InferredFrames& frames_without_rules(const Module& module) {
  return module.state().inferred_frames.get([&] {
    const std::vector<FileRange> ranges = code_without_rules(module);
    InferredFrames frames = infer_frames(module, ranges);
    frames.rows = overlaid(signal_return_rules(module, ranges), overlaid(frames.rows, stub_rules(module)));
    return frames;
  });
}

}  // namespace

UnwindRow stack_rule_at(const Module& module, FileAddress address) {
  const UnwindRow own = module.unwind_row_at(address);
  return own.base != UnwindRow::Base::unknown ? own : row_in(frames_without_rules(module).rows, address);
}

std::vector<UnwindRow> stack_rules(const Module& module) {
  return overlaid(module.unwind_table(), frames_without_rules(module).rows);
}

std::optional<FileAddress> inferred_function_at(const Module& module, FileAddress address) {
  if (module.state().call_frame_at(address)) return std::nullopt;
  const InferredFrames& frames = frames_without_rules(module);
  const auto after = std::ranges::upper_bound(frames.functions, address);
  if (after == frames.functions.begin() || row_in(frames.rows, address).base == UnwindRow::Base::unknown)
    return std::nullopt;
  return *std::prev(after);
}

bool is_at_signal_return(const Module& module, FileAddress address) {
  return as_text(module.bytes_at(address)).substr(0, kSignalReturn.size() + 1).find(kSignalReturn) !=
         std::string_view::npos;
}

void add_unwind_row(std::vector<UnwindRow>& table, const UnwindRow& row) {
  const auto rules = [](const UnwindRow& of) {
    return std::tie(of.base, of.offset, of.saved_rbp, of.saved_rbx);
  };
  if (!table.empty() && table.back().address == row.address) table.pop_back();
  if (table.empty() || rules(table.back()) != rules(row)) table.push_back(row);
}

}  // namespace weft::symbols
