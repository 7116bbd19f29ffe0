#include "symbols/dwarf/line_table.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

namespace weft::symbols {
namespace {

uint64_t read_offset(ByteReader& reader, bool is_wide) {
  return is_wide ? reader.read<uint64_t>() : reader.read<uint32_t>();
}

struct Field {
  std::string_view text;
  uint64_t number = 0;
};

Field read_field(ByteReader& reader, uint64_t form, const DwarfSections& sections, bool is_wide) {
  switch (form) {
    case DW_FORM_string:
      return {reader.c_string()};
    case DW_FORM_line_strp:
      return {string_at(sections.line_strings, read_offset(reader, is_wide))};
    case DW_FORM_strp:
      return {string_at(sections.strings, read_offset(reader, is_wide))};
    case DW_FORM_udata:
      return {{}, reader.uleb128()};
    case DW_FORM_data1:
      return {{}, reader.read<uint8_t>()};
    case DW_FORM_data2:
      return {{}, reader.read<uint16_t>()};
    case DW_FORM_data4:
      return {{}, reader.read<uint32_t>()};
    case DW_FORM_data8:
      return {{}, reader.read<uint64_t>()};
    case DW_FORM_data16:
      return {as_text(reader.take(16))};
    case DW_FORM_block:
      return {as_text(reader.take(reader.uleb128()))};
    default:
      return {as_text(reader.take(UINT64_MAX))};
  }
}

}  // namespace

// Runs the line number program.
class LineTable::Machine {
 public:
  explicit Machine(const LineTable& table) : table_(table), reader_(table.program_) { start_sequence(); }

  std::vector<LineRow> run() {
    while (reader_.remaining() > 0) {
      const auto opcode = reader_.read<uint8_t>();
      if (opcode > table_.operand_counts_.size()) {
        run_special(opcode);
      } else if (opcode == 0) {
        run_extended(ByteReader(reader_.take(reader_.uleb128())));
      } else {
        run_standard(opcode);
      }
    }
    std::ranges::stable_sort(sequences_, {}, [](const auto& sequence) { return sequence.front().address; });
    std::vector<LineRow> rows;
    rows.reserve(row_count_);
    for (const std::vector<LineRow>& sequence : sequences_) {
      if (!rows.empty() && sequence.front().address < rows.back().address) continue;
      rows.insert(rows.end(), sequence.begin(), sequence.end());
    }
    return rows;
  }

 private:
  void start_sequence() {
    row_ = {.line = 1, .file = 1, .is_statement = table_.starts_as_statement_};
    sequence_ = {};
  }

  void end_sequence() {
    while (!sequence_.empty() && sequence_.back().address >= row_.address) sequence_.pop_back();
    if (!sequence_.empty() && sequence_.front().address.value != 0 &&
        table_.code_->is_code(sequence_.front().address)) {
      sequence_.push_back({.address = row_.address, .ends_sequence = true});
      row_count_ += sequence_.size();
      sequences_.push_back(std::move(sequence_));
    }
    start_sequence();
  }

  void emit() {
    if (!sequence_.empty() && row_.address < sequence_.back().address) return;
    sequence_.push_back(row_);
    row_.view++;
    row_.ends_prologue = false;
  }

  void advance(uint64_t instructions) {
    row_.address = row_.address + instructions * table_.instruction_unit_;
    if (instructions != 0) row_.view = 0;
  }

  void set_address(FileAddress address) {
    for (auto row = sequence_.rbegin(); row != sequence_.rend(); ++row) {
      if (row->address != address || row->precedes_view_reset) break;
      row->precedes_view_reset = true;
    }
    row_.address = address;
    row_.view = 0;
  }

  [[nodiscard]] unsigned special_index(uint8_t opcode) const {
    return opcode - static_cast<unsigned>(table_.operand_counts_.size()) - 1;
  }

  void run_special(uint8_t opcode) {
    advance(special_index(opcode) / table_.line_range_);
    row_.line += static_cast<uint32_t>(table_.line_base_) + special_index(opcode) % table_.line_range_;
    emit();
  }

  void run_extended(ByteReader operation) {
    const auto opcode = operation.read<uint8_t>();
    if (opcode == DW_LNE_end_sequence) end_sequence();
    if (opcode == DW_LNE_set_address) set_address(FileAddress(operation.read<uint64_t>()));
  }

  void run_standard(uint8_t opcode) {
    switch (opcode) {
      case DW_LNS_copy:
        return emit();
      case DW_LNS_advance_pc:
        return advance(reader_.uleb128());
      case DW_LNS_const_add_pc:
        return advance(special_index(255) / table_.line_range_);
      case DW_LNS_fixed_advance_pc:
        row_.address = row_.address + reader_.read<uint16_t>();
        return;
      case DW_LNS_advance_line:
        row_.line += static_cast<uint32_t>(reader_.sleb128());
        return;
      case DW_LNS_set_file:
        row_.file = static_cast<uint32_t>(reader_.uleb128());
        return;
      case DW_LNS_set_column:
        row_.column = static_cast<uint16_t>(std::min<uint64_t>(reader_.uleb128(), UINT16_MAX));
        return;
      case DW_LNS_negate_stmt:
        row_.is_statement = !row_.is_statement;
        return;
      case DW_LNS_set_prologue_end:
        row_.ends_prologue = true;
        return;
      default:
        for (unsigned left = table_.operand_counts_[opcode - 1U]; left > 0; left--) reader_.uleb128();
    }
  }

  const LineTable& table_;
  ByteReader reader_;
  LineRow row_;
  std::vector<LineRow> sequence_;
  std::vector<std::vector<LineRow>> sequences_;
  size_t row_count_ = 0;
};

LineTable::LineTable(const ElfFile& code, const DwarfSections& sections, uint64_t offset,
                     std::string_view directory)
    : code_(&code), compilation_directory_(directory) {
  ByteReader section(sections.line);
  section.take(offset);
  const auto length = section.read<uint32_t>();
  has_wide_offsets_ = length == UINT32_MAX;
  ByteReader table(section.take(has_wide_offsets_ ? section.read<uint64_t>() : length));
  const auto version = table.read<uint16_t>();
  if (version < 2 || version > 5) return;
  if (version == 5) table.take(2);  // the sizes of addresses and segment selectors
  ByteReader header(table.take(read_offset(table, has_wide_offsets_)));
  program_ = table.take(table.remaining());

  instruction_unit_ = header.read<uint8_t>();
  if (version >= 4) header.take(1);  // operations per instruction
  starts_as_statement_ = header.read<uint8_t>() != 0;
  line_base_ = header.read<int8_t>();
  line_range_ = std::max<uint8_t>(header.read<uint8_t>(), 1);
  operand_counts_ = header.take(header.read<uint8_t>() - 1U);
  if (version < 5) {
    read_old_files(header);
    return;
  }
  directories_ = read_entries(header, sections);
  files_ = read_entries(header, sections);
  if (!directories_.empty()) compilation_directory_ = std::exchange(directories_.front().name, {});
}

void LineTable::read_old_files(ByteReader& header) {
  directories_.emplace_back();
  files_.emplace_back();
  for (auto name = header.c_string(); !name.empty(); name = header.c_string()) directories_.push_back({name});
  for (auto name = header.c_string(); !name.empty(); name = header.c_string()) {
    files_.push_back({name, header.uleb128()});
    header.uleb128();  // time
    header.uleb128();  // size
  }
}

std::vector<LineTable::File> LineTable::read_entries(ByteReader& header,
                                                     const DwarfSections& sections) const {
  std::vector<std::pair<uint64_t, uint64_t>> fields(header.read<uint8_t>());
  for (auto& [content, form] : fields) {
    content = header.uleb128();
    form = header.uleb128();
  }
  std::vector<File> entries;
  for (uint64_t left = header.uleb128(); left > 0 && !fields.empty() && !header.failed(); left--) {
    File& entry = entries.emplace_back();
    for (const auto& [content, form] : fields) {
      const Field field = read_field(header, form, sections, has_wide_offsets_);
      if (content == DW_LNCT_path) entry.name = field.text;
      if (content == DW_LNCT_directory_index) entry.directory = field.number;
    }
  }
  return entries;
}

std::string_view LineTable::base_name(uint64_t file) const {
  const std::string_view name = file < files_.size() ? files_[file].name : "";
  return name.substr(name.rfind('/') + 1);
}

const std::string& LineTable::path(uint64_t file) const {
  static const std::string unknown;
  if (file >= files_.size() || files_[file].name.empty()) return unknown;
  const File& entry = files_[file];
  return entry.path.get([&] {
    std::filesystem::path joined = compilation_directory_;
    if (entry.directory < directories_.size()) joined /= directories_[entry.directory].name;
    return (joined / entry.name).lexically_normal().string();
  });
}

const std::vector<LineRow>& LineTable::rows() const {
  return rows_.get([&] { return Machine(*this).run(); });
}

std::span<const LineRow> LineTable::rows_in(FileRange range) const {
  return {std::ranges::lower_bound(rows(), range.begin, {}, &LineRow::address),
          std::ranges::lower_bound(rows(), std::max(range.begin, range.end), {}, &LineRow::address)};
}

const LineRow* LineTable::row_at(FileAddress address) const {
  const std::span<const LineRow> before = rows_in({FileAddress(), address + 1});
  if (before.empty() || before.back().ends_sequence) return nullptr;
  for (auto row = before.rbegin(); row != before.rend() && row->address == before.back().address; ++row) {
    if (row->is_statement) return &*row;
  }
  return &before.back();
}

}  // namespace weft::symbols
