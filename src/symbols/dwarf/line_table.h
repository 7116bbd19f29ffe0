// One unit's source files and lines. The files can be had without decoding the lines.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "symbols/dwarf/sections.h"
#include "symbols/elf/file.h"
#include "symbols/lazy.h"

namespace weft::symbols {

struct LineRow {
  FileAddress address;
  uint32_t line = 0;
  uint32_t file = 0;
  uint32_t view = 0;  // counts the rows at one address
  uint16_t column = 0;
  bool is_statement : 1 = false;
  bool ends_prologue : 1 = false;
  bool ends_sequence : 1 = false;
  // It stands after the last instruction of a function, at the address where the next one starts.
  bool precedes_view_reset : 1 = false;
};

class LineTable {
 public:
  LineTable() = default;
  LineTable(const ElfFile& code, const DwarfSections& sections, uint64_t offset, std::string_view directory);

  [[nodiscard]] size_t file_count() const { return files_.size(); }
  [[nodiscard]] std::string_view base_name(uint64_t file) const;
  [[nodiscard]] const std::string& path(uint64_t file) const;

  // By address, without those of code that the linker dropped.
  [[nodiscard]] const std::vector<LineRow>& rows() const;
  [[nodiscard]] std::span<const LineRow> rows_in(FileRange range) const;
  // The row that best describes the instruction; null if there is none.
  [[nodiscard]] const LineRow* row_at(FileAddress address) const;

 private:
  struct File {
    std::string_view name;
    uint64_t directory = 0;
    Lazy<std::string> path;
  };
  class Machine;

  void read_old_files(ByteReader& header);
  [[nodiscard]] std::vector<File> read_entries(ByteReader& header, const DwarfSections& sections) const;

  const ElfFile* code_ = nullptr;
  std::string_view compilation_directory_;
  std::vector<File> directories_;
  std::vector<File> files_;
  bool has_wide_offsets_ = false;
  uint8_t instruction_unit_ = 1;
  bool starts_as_statement_ = true;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 1;
  ByteView operand_counts_;  // of the standard opcodes
  ByteView program_;
  Lazy<std::vector<LineRow>> rows_;
};

}  // namespace weft::symbols
