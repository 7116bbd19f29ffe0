// The tables behind a Module, each read on first use.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "symbols/dwarf/debug_information.h"
#include "symbols/elf/call_frames.h"
#include "symbols/elf/exception_tables.h"
#include "symbols/elf/relocations.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/inferred_frames.h"
#include "symbols/lazy.h"
#include "symbols/module.h"

namespace weft::symbols {

// CodeSite::scope_key names a block of the function at the site's address; 0 leaves it to the address.
inline uint64_t scope_key_of(BlockIndex block) { return uint64_t{block} + 1; }
inline std::optional<BlockIndex> block_of_scope_key(uint64_t key) {
  return key == 0 ? std::nullopt : std::optional(static_cast<BlockIndex>(key - 1));
}

struct Module::State {
 public:
  State(std::unique_ptr<ElfFile> file, std::string root) : file_(std::move(file)), root_(std::move(root)) {}

  [[nodiscard]] const ElfFile& file() const { return *file_; }
  [[nodiscard]] const ElfFile* separate_debug_file() const;
  [[nodiscard]] const SymbolTable& symbols() const;
  [[nodiscard]] const std::string& package() const;
  [[nodiscard]] const RelocationIndex& relocations() const;
  [[nodiscard]] const std::vector<UnwindEntry>& unwind_entries() const;
  [[nodiscard]] const std::vector<CodeUnit>& code_units() const;
  [[nodiscard]] const std::vector<FileAddress>& landing_pads() const;
  [[nodiscard]] std::optional<FrameRules> call_frame_at(FileAddress address) const;
  [[nodiscard]] const std::vector<Relocation>& thread_local_relocations() const;
  [[nodiscard]] std::optional<FileAddress> got_slot_of(std::string_view symbol) const;

  // The file that has the DWARF, without reading it yet. These are null where there is none.
  [[nodiscard]] const ElfFile* dwarf_file() const;
  [[nodiscard]] DebugInformation* debug() const;
  [[nodiscard]] const Function* function_at(FileAddress address) const;
  // The same, but of several functions that the linker has folded into the one at `entry`, that with the
  // name.
  [[nodiscard]] const Function* function_named(const std::string& name, FileAddress entry) const;

  // Of the real function that holds the address, from symbols if they can tell.
  [[nodiscard]] std::optional<FileAddress> function_entry_of(FileAddress address) const;
  [[nodiscard]] std::string real_function_name(FileAddress address) const;

  Lazy<InferredFrames> inferred_frames;  // made by stack_rules.cpp

 private:
  using FrameInformation = std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)>;

  std::unique_ptr<ElfFile> file_;
  std::string root_;
  Lazy<std::unique_ptr<ElfFile>> separate_debug_file_;
  mutable std::unique_ptr<ElfFile> embedded_symbols_;
  Lazy<SymbolTable> symbols_;
  Lazy<std::string> package_;
  Lazy<RelocationIndex> relocations_;
  Lazy<std::vector<UnwindEntry>> unwind_entries_;
  Lazy<std::vector<CodeUnit>> code_units_;
  Lazy<std::vector<FileAddress>> landing_pads_;
  Lazy<FrameInformation> frame_information_;
  Lazy<std::vector<Relocation>> thread_local_relocations_;
  Lazy<std::unordered_map<std::string_view, FileAddress>> got_slots_;
  Lazy<std::unique_ptr<DebugInformation>> debug_;
  mutable std::map<const void*, Function> folded_functions_;
};

}  // namespace weft::symbols
