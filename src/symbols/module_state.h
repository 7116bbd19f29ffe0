// The tables behind a Module, each read on first use.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "symbols/elf/call_frames.h"
#include "symbols/elf/exception_tables.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/lazy.h"
#include "symbols/module.h"

namespace weft::symbols {

struct Module::State {
 public:
  State(std::unique_ptr<ElfFile> file, std::string root) : file_(std::move(file)), root_(std::move(root)) {}

  [[nodiscard]] const ElfFile& file() const { return *file_; }
  [[nodiscard]] const ElfFile* separate_debug_file() const;
  [[nodiscard]] const SymbolTable& symbols() const;
  [[nodiscard]] const std::vector<Relocation>& relocations() const;
  [[nodiscard]] const std::vector<UnwindEntry>& unwind_entries() const;
  [[nodiscard]] const std::vector<CodeUnit>& code_units() const;
  [[nodiscard]] const std::vector<FileAddress>& landing_pads() const;
  [[nodiscard]] std::optional<CallFrame> call_frame_at(FileAddress address) const;

 private:
  using FrameInformation = std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)>;

  std::unique_ptr<ElfFile> file_;
  std::string root_;
  Lazy<std::unique_ptr<ElfFile>> separate_debug_file_;
  Lazy<SymbolTable> symbols_;
  Lazy<std::vector<Relocation>> relocations_;
  Lazy<std::vector<UnwindEntry>> unwind_entries_;
  Lazy<std::vector<CodeUnit>> code_units_;
  Lazy<std::vector<FileAddress>> landing_pads_;
  Lazy<FrameInformation> frame_information_;
};

}  // namespace weft::symbols
