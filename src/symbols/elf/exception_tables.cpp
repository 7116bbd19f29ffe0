#include "symbols/elf/exception_tables.h"

#include <dwarf.h>

#include <unordered_map>

#include "symbols/sorted.h"

namespace weft::symbols {
namespace {

// Knows the address of what it reads, since pointers are stored relative to themselves.
class PointerReader : public ByteReader {
 public:
  PointerReader(ByteView bytes, FileAddress start) : ByteReader(bytes), start_(start) {}

  [[nodiscard]] FileAddress address() const { return start_ + offset(); }

  uint64_t number(uint8_t encoding) {
    switch (encoding & 0x0fU) {
      case DW_EH_PE_uleb128:
        return uleb128();
      case DW_EH_PE_sleb128:
        return static_cast<uint64_t>(sleb128());
      case DW_EH_PE_udata2:
        return read<uint16_t>();
      case DW_EH_PE_sdata2:
        return static_cast<uint64_t>(read<int16_t>());
      case DW_EH_PE_udata4:
        return read<uint32_t>();
      case DW_EH_PE_sdata4:
        return static_cast<uint64_t>(read<int32_t>());
      default:
        return read<uint64_t>();
    }
  }

  std::optional<FileAddress> pointer(uint8_t encoding) {
    if (encoding == DW_EH_PE_omit) return std::nullopt;
    const FileAddress base = (encoding & 0x70U) == DW_EH_PE_pcrel ? address() : FileAddress();
    const uint64_t stored = number(encoding);
    if (stored == 0) return std::nullopt;
    return base + stored;
  }

 private:
  FileAddress start_;
};

struct Encodings {
  uint8_t code = DW_EH_PE_absptr;
  uint8_t exception_table = DW_EH_PE_omit;
};

Encodings read_common_entry(PointerReader& reader) {
  Encodings encodings;
  const auto version = reader.read<uint8_t>();
  const std::string_view augmentation = reader.c_string();
  if (!augmentation.starts_with('z')) return encodings;
  reader.uleb128();                                          // code alignment
  reader.sleb128();                                          // data alignment
  version == 1 ? reader.read<uint8_t>() : reader.uleb128();  // return address register
  reader.uleb128();                                          // augmentation length
  for (const char letter : augmentation) {
    if (letter == 'R') encodings.code = reader.read<uint8_t>();
    if (letter == 'L') encodings.exception_table = reader.read<uint8_t>();
    if (letter == 'P') reader.pointer(reader.read<uint8_t>());
  }
  return encodings;
}

UnwindEntry read_function_entry(PointerReader& reader, Encodings encodings) {
  const FileAddress begin = reader.pointer(encodings.code).value_or(FileAddress());
  const uint64_t size = reader.number(encodings.code);
  if (encodings.exception_table != DW_EH_PE_omit) reader.uleb128();  // augmentation length
  return {{begin, begin + size}, reader.pointer(encodings.exception_table)};
}

PointerReader frame_section(const ElfFile& file) {
  if (const Section* section = file.find_section(".eh_frame")) return {section->bytes, section->range.begin};
  const Elf64_Phdr* index = file.find_program_header(PT_GNU_EH_FRAME);
  if (index == nullptr) return {{}, {}};
  PointerReader reader(file.bytes_at(FileAddress(index->p_vaddr)), FileAddress(index->p_vaddr));
  const auto version_and_encodings = reader.read<std::array<uint8_t, 4>>();
  const auto start = reader.pointer(version_and_encodings[1]);
  return start ? PointerReader(file.bytes_at(*start), *start) : PointerReader({}, {});
}

void add_landing_pads(const ElfFile& file, const UnwindEntry& entry, std::vector<FileAddress>& pads) {
  PointerReader header(file.bytes_at(*entry.exception_table), *entry.exception_table);
  const FileAddress base = header.pointer(header.read<uint8_t>()).value_or(entry.range.begin);
  if (header.read<uint8_t>() != DW_EH_PE_omit) header.uleb128();  // type table
  const auto encoding = header.read<uint8_t>();
  PointerReader calls(header.take(header.uleb128()), {});
  // A function has fewer calls than bytes.
  for (uint64_t left = entry.range.size(); left > 0 && calls.remaining() > 0; left--) {
    calls.number(encoding);  // start
    calls.number(encoding);  // length
    const uint64_t pad = calls.number(encoding);
    calls.uleb128();  // action
    if (pad != 0 && !calls.failed() && file.is_code(base + pad)) pads.push_back(base + pad);
  }
}

}  // namespace

std::vector<UnwindEntry> read_unwind_entries(const ElfFile& file) {
  std::vector<UnwindEntry> entries;
  std::unordered_map<uint64_t, Encodings> common_entries;
  PointerReader section = frame_section(file);
  const bool knows_end = file.find_section(".eh_frame") != nullptr;
  while (section.remaining() > 0) {
    const FileAddress start = section.address();
    const auto length = section.read<uint32_t>();
    if (length == 0 && knows_end) continue;
    if (length == 0) break;
    PointerReader reader(section.take(length), start + 4);
    const auto distance_to_common = reader.read<uint32_t>();
    if (distance_to_common == 0) {
      common_entries[start.value] = read_common_entry(reader);
      continue;
    }
    const auto common = common_entries.find(start.value + 4 - distance_to_common);
    if (common == common_entries.end()) continue;
    const UnwindEntry entry = read_function_entry(reader, common->second);
    const auto code = file.code_range_at(entry.range.begin);
    if (reader.failed() || !code || entry.range.end <= entry.range.begin) continue;
    entries.push_back({{entry.range.begin, std::min(entry.range.end, code->end)}, entry.exception_table});
  }
  sort_by_range(entries);
  return entries;
}

std::vector<FileAddress> read_landing_pads(const ElfFile& file, const std::vector<UnwindEntry>& entries) {
  std::vector<FileAddress> pads;
  for (const UnwindEntry& entry : entries) {
    if (entry.exception_table) add_landing_pads(file, entry, pads);
  }
  sort_and_deduplicate(pads);
  return pads;
}

}  // namespace weft::symbols
