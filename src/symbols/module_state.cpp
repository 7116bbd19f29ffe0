#include "symbols/module_state.h"

#include "symbols/elf/code_units.h"
#include "symbols/elf/debug_files.h"
#include "symbols/function_names.h"
#include "symbols/sorted.h"

namespace weft::symbols {

const ElfFile* Module::State::separate_debug_file() const {
  return separate_debug_file_
      .get([&] { return file_->has_dwarf() ? nullptr : find_debug_file(*file_, root_); })
      .get();
}

const SymbolTable& Module::State::symbols() const {
  return symbols_.get([&] {
    if (separate_debug_file() == nullptr) embedded_symbols_ = open_embedded_symbols(*file_);
    return SymbolTable(*file_,
                       embedded_symbols_ != nullptr ? embedded_symbols_.get() : separate_debug_file());
  });
}

const std::string& Module::State::package() const {
  return package_.get([&] { return debian_package_of(*file_, root_); });
}

const RelocationIndex& Module::State::relocations() const {
  return relocations_.get([&] { return RelocationIndex(*file_); });
}

const std::vector<UnwindEntry>& Module::State::unwind_entries() const {
  return unwind_entries_.get([&] { return read_unwind_entries(*file_); });
}

const std::vector<CodeUnit>& Module::State::code_units() const {
  return code_units_.get([&] { return find_code_units(*file_, symbols(), unwind_entries()); });
}

const std::vector<FileAddress>& Module::State::landing_pads() const {
  return landing_pads_.get([&] { return read_landing_pads(*file_, unwind_entries()); });
}

std::optional<FrameRules> Module::State::call_frame_at(FileAddress address) const {
  const FrameInformation& loaded = frame_information_.get(
      [&] { return FrameInformation(dwarf_getcfi_elf(file_->handle()), &dwarf_cfi_end); });
  if (auto frame = FrameRules::at(loaded.get(), address)) return frame;
  const bool has_debug_frame =
      dwarf_file() != nullptr && dwarf_file()->find_section(".debug_frame") != nullptr;
  return has_debug_frame && debug() != nullptr ? FrameRules::at(debug()->frame_information(), address)
                                               : std::nullopt;
}

const std::vector<Relocation>& Module::State::thread_local_relocations() const {
  return thread_local_relocations_.get([&] {
    std::vector<Relocation> found;
    symbols::for_each_relocation(*file_, [&](const Relocation& relocation) {
      if (relocation.type == R_X86_64_TPOFF64 || relocation.type == R_X86_64_DTPMOD64 ||
          relocation.type == R_X86_64_TLSDESC)
        found.push_back(relocation);
    });
    return found;
  });
}

std::optional<FileAddress> Module::State::got_slot_of(std::string_view symbol) const {
  const auto& slots = got_slots_.get([&] {
    std::unordered_map<std::string_view, FileAddress> found;
    symbols::for_each_relocation(*file_, [&](const Relocation& relocation) {
      if (relocation.type == R_X86_64_GLOB_DAT) found.emplace(relocation.symbol, relocation.address);
    });
    return found;
  });
  const auto slot = slots.find(symbol);
  return slot != slots.end() ? std::optional(slot->second) : std::nullopt;
}

const ElfFile* Module::State::dwarf_file() const {
  const ElfFile* holder = separate_debug_file() != nullptr ? separate_debug_file() : file_.get();
  return holder->has_dwarf() ? holder : nullptr;
}

DebugInformation* Module::State::debug() const {
  return debug_
      .get([&] {
        return dwarf_file() != nullptr ? DebugInformation::open(*file_, *dwarf_file(), root_) : nullptr;
      })
      .get();
}

const Function* Module::State::function_at(FileAddress address) const {
  return debug() != nullptr ? debug()->function_at(address) : nullptr;
}

// The linker leaves a folded function's entry with the address of the other, or with none. In the second case
// its location lists match no address, unless it is longer than the way to its code.
const Function* Module::State::function_named(const std::string& name, FileAddress entry) const {
  const Function* kept = function_at(entry);
  const auto is_named = [&](const Symbol& symbol) { return source_name(symbol.name) == name; };
  if (kept == nullptr || debug()->function_name(kept->die()) == name ||
      std::ranges::none_of(symbols().at(entry), is_named))
    return kept;
  for (const NamedDie& named : debug()->find_named_anywhere(name_components(name).back())) {
    const std::vector<FileRange> ranges = named.die.ranges();
    if (named.die.tag() != DW_TAG_subprogram || debug()->function_name(named.die) != name) continue;
    if (!ranges.empty() && ranges.front().begin != entry &&
        (file_->is_code(ranges.front().begin) || ranges.front().contains(entry)))
      continue;
    const std::vector<Block> blocks = {{named.die, kOutermostBlock, true}};
    return &folded_functions_.try_emplace(named.die.id(), named.die, kept->ranges(), blocks).first->second;
  }
  return kept;
}

std::optional<FileAddress> Module::State::function_entry_of(FileAddress address) const {
  const CodeUnit* unit = find_by_range(code_units(), address);
  if (unit != nullptr && !unit->name.empty()) {
    if (role_of(unit->name) != SymbolRole::cold_part) return unit->range.begin;
    if (const auto owner = symbols().owner_of_cold_part(unit->range.begin)) return owner;
  }
  if (const Function* function = function_at(address)) return function->entry();
  return unit != nullptr && unit->name.empty() ? std::optional(unit->range.begin) : std::nullopt;
}

std::string Module::State::real_function_name(FileAddress address) const {
  const CodeUnit* unit = find_by_range(code_units(), address);
  if (unit != nullptr && !unit->name.empty()) return source_name(unit->name);
  const Function* function = function_at(address);
  return function != nullptr ? debug()->function_name(function->die()) : "";
}

}  // namespace weft::symbols
