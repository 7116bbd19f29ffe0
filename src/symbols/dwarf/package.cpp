#include "symbols/dwarf/package.h"

#include <dwarf.h>
#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "symbols/elf/compressed_sections.h"

namespace weft::symbols {
namespace {

// By the index's numbers for them, from DWARF 5's section 7.3.5.3 and GCC's DebugFissionDWP.
constexpr std::array<std::string_view, 9> kSectionsOfVersion2 = {"",
                                                                 ".debug_info.dwo",
                                                                 ".debug_types.dwo",
                                                                 ".debug_abbrev.dwo",
                                                                 ".debug_line.dwo",
                                                                 ".debug_loc.dwo",
                                                                 ".debug_str_offsets.dwo",
                                                                 ".debug_macinfo.dwo",
                                                                 ".debug_macro.dwo"};
constexpr std::array<std::string_view, 9> kSectionsOfVersion5 = {"",
                                                                 ".debug_info.dwo",
                                                                 "",
                                                                 ".debug_abbrev.dwo",
                                                                 ".debug_line.dwo",
                                                                 ".debug_loclists.dwo",
                                                                 ".debug_str_offsets.dwo",
                                                                 ".debug_macro.dwo",
                                                                 ".debug_rnglists.dwo"};

Elf_Scn* section_named(Elf* file, std::string_view wanted) {
  size_t names = 0;
  elf_getshdrstrndx(file, &names);
  GElf_Shdr header;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file, section)) != nullptr;) {
    const char* name =
        gelf_getshdr(section, &header) != nullptr ? elf_strptr(file, names, header.sh_name) : nullptr;
    if (name != nullptr && name == wanted) return section;
  }
  return nullptr;
}

std::span<uint8_t> contents_of(Elf_Scn* section) {
  const Elf_Data* data = section != nullptr ? elf_getdata(section, nullptr) : nullptr;
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<uint8_t*>(data->d_buf), data->d_size};
}

}  // namespace

std::unique_ptr<Package> Package::open(const ElfFile& package, const ElfFile& holder) {
  auto opened = std::make_unique<Package>();
  opened->header_ = package.header();
  const std::vector<Elf64_Shdr>& headers = package.section_headers();
  if (opened->header_.e_shstrndx >= headers.size()) return nullptr;
  for (const Elf64_Shdr& section : headers) {
    if ((section.sh_flags & SHF_COMPRESSED) != 0) return nullptr;
    opened->sections_.emplace_back(
        string_at(package.contents(headers[opened->header_.e_shstrndx]), section.sh_name), section);
  }
  opened->copy_ = Descriptor(memfd_create("weft-package", MFD_CLOEXEC));
  opened->copy_size_ = round_up(package.bytes().size(), alignof(Elf64_Shdr));
  const bool is_usable = opened->read_index(package.find_section(".debug_cu_index")->bytes) &&
                         opened->copy_ && write_all(opened->copy_.get(), package.bytes()) &&
                         opened->open_skeletons(holder);
  return is_usable ? std::move(opened) : nullptr;
}

// A hash table of ids, the rows that they stand for, the sections, and a table each of offsets and of sizes.
bool Package::read_index(ByteView index) {
  ByteReader reader(index);
  const auto [version, columns, rows, slots] = reader.read<std::array<uint32_t, 4>>();
  if ((version != 2 && version != 5) || columns > kSectionsOfVersion5.size()) return false;
  const ByteView ids = reader.take(uint64_t{slots} * 8);
  const ByteView row_numbers = reader.take(uint64_t{slots} * 4);
  const ByteView kinds = reader.take(uint64_t{columns} * 4);
  const ByteView offsets = reader.take(uint64_t{rows} * columns * 4);
  const ByteView sizes = reader.take(uint64_t{rows} * columns * 4);
  const auto word = [](ByteView table, size_t at) { return read_at<uint32_t>(table, at * 4).value_or(0); };
  const auto& names = version == 2 ? kSectionsOfVersion2 : kSectionsOfVersion5;
  for (size_t slot = 0; slot < slots && !reader.failed(); slot++) {
    const size_t row = word(row_numbers, slot);
    for (size_t column = 0; row != 0 && column < columns; column++) {
      const size_t cell = (row - 1) * columns + column;
      if (word(kinds, column) < names.size())
        units_[*read_at<uint64_t>(ids, slot * 8)][names[word(kinds, column)]] = {word(offsets, cell),
                                                                                 word(sizes, cell)};
    }
  }
  return !reader.failed();
}

// From memory, where libdw has no path by which to find the package itself.
bool Package::open_skeletons(const ElfFile& holder) {
  Result<Mapping> copy = holder.private_copy();
  if (!copy) return false;
  holder_ = std::move(*copy);
  elf_.reset(elf_memory(reinterpret_cast<char*>(holder_.bytes().data()), holder_.bytes().size()));
  if (elf_ == nullptr) return false;
  inflated_ = inflate_sections(elf_.get());
  Elf_Scn* strings = section_named(elf_.get(), ".debug_str");
  append(strings_, contents_of(strings));
  const auto path_offset = static_cast<uint32_t>(strings_.size());
  append(strings_, as_bytes("/proc/self/fd/" + std::to_string(copy_.get())));
  strings_.push_back(0);
  if (strings == nullptr || !replace_contents(strings, strings_)) return false;
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  if (dwarf_ != nullptr) redirect_skeletons(path_offset);
  return dwarf_ != nullptr;
}

// A skeleton has its file's name as an offset into the strings, or as an index into a table of such offsets.
void Package::redirect_skeletons(uint32_t path_offset) {
  const std::span<uint8_t> info = contents_of(section_named(elf_.get(), ".debug_info"));
  std::set<ptrdiff_t> indexed_names;
  Dwarf_Die root;
  uint64_t id = 0;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    Dwarf_Attribute name;
    if (dwarf_attr(&root, DW_AT_dwo_name, &name) == nullptr &&
        dwarf_attr(&root, DW_AT_GNU_dwo_name, &name) == nullptr)
      continue;
    const char* text = dwarf_formstring(&name);
    if (text == nullptr ||
        dwarf_cu_info(unit, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr) != 0 ||
        !units_.contains(id))
      continue;
    if (name.form != DW_FORM_strp) {
      indexed_names.insert(text - as_text(strings_).data());
    } else if (name.valp >= info.data() && name.valp + sizeof path_offset <= info.data() + info.size()) {
      std::memcpy(name.valp, &path_offset, sizeof path_offset);
    }
  }
  // Each unit's part of the table begins with its length and version, which are no offsets.
  const std::span<uint8_t> table = contents_of(section_named(elf_.get(), ".debug_str_offsets"));
  for (size_t start = 0, end = 0; start + 4 <= table.size(); start = end) {
    end = std::min(table.size(), start + 4 + *read_at<uint32_t>(table, start));
    for (size_t at = start + 8; at + 4 <= end; at += 4) {
      if (indexed_names.contains(*read_at<uint32_t>(table, at)))
        std::memcpy(&table[at], &path_offset, sizeof path_offset);
    }
  }
}

// The headers go after those of earlier units, which libdw may still read.
void Package::show_unit(uint64_t id) {
  const auto unit = units_.extract(id);
  if (!unit) return;
  Bytes headers;
  for (auto [name, section] : sections_) {
    if (const auto part = unit.mapped().find(name); part != unit.mapped().end()) {
      section.sh_offset += part->second.offset;
      section.sh_size = part->second.size;
    } else if (name.starts_with(".debug_") && name != ".debug_str.dwo") {
      section = {};
    }
    append(headers, bytes_of(section));
  }
  header_.e_shoff = std::exchange(copy_size_, copy_size_ + headers.size());
  std::ignore = pwrite(copy_.get(), headers.data(), headers.size(), static_cast<off_t>(header_.e_shoff));
  std::ignore = pwrite(copy_.get(), &header_, sizeof header_, 0);
}

}  // namespace weft::symbols
