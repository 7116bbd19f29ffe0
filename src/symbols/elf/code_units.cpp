#include "symbols/elf/code_units.h"

#include "symbols/sorted.h"

namespace weft::symbols {
namespace {

// One for each address; a symbol without a size gives an empty range.
std::vector<CodeUnit> units_of_symbols(const ElfFile& file, const SymbolTable& symbols) {
  std::vector<CodeUnit> units;
  for (const Symbol& symbol : symbols.all()) {
    // Assembly often exports a function without giving its type.
    const bool is_untyped = symbol.kind == Symbol::Kind::label && !symbol.is_local;
    const auto code = symbol.is_function() || is_untyped ? file.code_range_at(symbol.address) : std::nullopt;
    if (!code) continue;
    const FileAddress end = symbol.address + std::min(symbol.size, code->end - symbol.address);
    if (!units.empty() && units.back().range.begin == symbol.address) {
      units.back().range.end = std::max(units.back().range.end, end);
    } else if (units.empty() || units.back().range.end <= symbol.address) {
      units.push_back({{symbol.address, end}, symbol.name});
    } else if (!is_untyped) {
      // The rest of the outer function stays covered.
      units.push_back({{symbol.address, std::max(end, units.back().range.end)}, symbol.name});
    }
  }
  return units;
}

}  // namespace

std::vector<CodeUnit> find_code_units(const ElfFile& file, const SymbolTable& symbols,
                                      const std::vector<UnwindEntry>& unwind_entries) {
  const std::vector<CodeUnit> named = units_of_symbols(file, symbols);
  std::vector<CodeUnit> units = named;
  for (const UnwindEntry& entry : unwind_entries) {
    if (find_by_range(named, entry.range.begin) == nullptr) units.push_back({entry.range, {}});
  }
  sort_by_range(units);
  const auto repeats = std::ranges::unique(units, {}, [](const CodeUnit& unit) { return unit.range.begin; });
  units.erase(repeats.begin(), repeats.end());

  for (size_t index = 0; index < units.size(); index++) {
    FileRange& range = units[index].range;
    if (range.size() == 0) {
      const UnwindEntry* entry = find_by_range(unwind_entries, range.begin);
      range.end = entry != nullptr ? entry->range.end : file.code_range_at(range.begin)->end;
    }
    if (index + 1 < units.size()) range.end = std::min(range.end, units[index + 1].range.begin);
  }
  return units;
}

}  // namespace weft::symbols
