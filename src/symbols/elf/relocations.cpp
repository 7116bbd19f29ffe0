#include "symbols/elf/relocations.h"

#include <algorithm>

namespace weft::symbols {
namespace {

constexpr size_t kBytesAtOnce = 4096 * sizeof(Elf64_Rela);

void read_explicit(const ElfFile& file, ByteView table, const RelocationVisitor& visit) {
  const ByteView symbols = file.dynamic_table(DT_SYMTAB);
  const ByteView names = file.dynamic_table(DT_STRTAB, DT_STRSZ);
  for (ByteReader reader(table); reader.remaining() >= sizeof(Elf64_Rela);) {
    if (reader.offset() % kBytesAtOnce == 0) file.note_read(kBytesAtOnce);
    const auto entry = reader.read<Elf64_Rela>();
    const auto symbol = read_at<Elf64_Sym>(symbols, ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym));
    visit({.address = FileAddress(entry.r_offset),
                           .type = static_cast<uint32_t>(ELF64_R_TYPE(entry.r_info)),
                           .symbol = symbol ? string_at(names, symbol->st_name) : "",
                           .addend = entry.r_addend});
  }
}

// An even word is an address; an odd one is a bitmap of the 63 words that come next.
void read_packed(const ElfFile& file, const RelocationVisitor& visit) {
  const auto add = [&](FileAddress address) {
    const auto addend = read_at<int64_t>(file.bytes_at(address), 0);
    if (addend) visit({.address = address, .type = R_X86_64_RELATIVE, .addend = *addend});
  };
  FileAddress next;
  for (ByteReader reader(file.dynamic_table(DT_RELR, DT_RELRSZ)); reader.remaining() >= 8;) {
    const auto word = reader.read<uint64_t>();
    if (word % 2 == 0) {
      add(FileAddress(word));
      next = FileAddress(word + 8);
      continue;
    }
    for (unsigned bit = 1; bit < 64; bit++, next = next + 8) {
      if ((word >> bit & 1U) != 0) add(next);
    }
  }
}

}  // namespace

void for_each_relocation(const ElfFile& file, const RelocationVisitor& visit) {
  read_explicit(file, file.dynamic_table(DT_RELA, DT_RELASZ), visit);
  read_explicit(file, file.dynamic_table(DT_JMPREL, DT_PLTRELSZ), visit);
  read_packed(file, visit);
  // A static program has no dynamic table, but applies its IFUNC relocations itself.
  if (file.find_program_header(PT_DYNAMIC) == nullptr) {
    for (const Elf64_Shdr& section : file.section_headers()) {
      if (section.sh_type != SHT_RELA || (section.sh_flags & SHF_ALLOC) == 0) continue;
      read_explicit(file, file.contents(section), visit);
    }
  }
}

std::vector<Relocation> read_relocations(const ElfFile& file) {
  std::vector<Relocation> relocations;
  for_each_relocation(file, [&](const Relocation& relocation) { relocations.push_back(relocation); });
  std::ranges::stable_sort(relocations, {}, &Relocation::address);
  const auto repeats = std::ranges::unique(relocations, {}, &Relocation::address);
  relocations.erase(repeats.begin(), repeats.end());
  return relocations;
}

}  // namespace weft::symbols
