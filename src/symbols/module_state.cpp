#include "symbols/module_state.h"

#include "symbols/elf/code_units.h"
#include "symbols/elf/debug_files.h"
#include "symbols/elf/relocations.h"

namespace weft::symbols {

const ElfFile* Module::State::separate_debug_file() const {
  return separate_debug_file_
      .get([&] { return file_->has_dwarf() ? nullptr : find_debug_file(*file_, root_); })
      .get();
}

const SymbolTable& Module::State::symbols() const {
  return symbols_.get([&] { return SymbolTable(*file_, separate_debug_file()); });
}

const std::vector<Relocation>& Module::State::relocations() const {
  return relocations_.get([&] { return read_relocations(*file_); });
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

std::optional<CallFrame> Module::State::call_frame_at(FileAddress address) const {
  const FrameInformation& loaded = frame_information_.get(
      [&] { return FrameInformation(dwarf_getcfi_elf(file_->handle()), &dwarf_cfi_end); });
  return CallFrame::at(loaded.get(), address);
}

}  // namespace weft::symbols
