#include "symbols/elf/relocations.h"

#include <algorithm>

namespace weft::symbols {
namespace {

using Entry = RelocationIndex::Entry;

constexpr size_t kRelocationBytesAtOnce = 4096 * sizeof(Elf64_Rela);

std::vector<ByteView> explicit_tables(const ElfFile& file) {
  std::vector<ByteView> tables = {file.dynamic_table(DT_RELA, DT_RELASZ),
                                  file.dynamic_table(DT_JMPREL, DT_PLTRELSZ)};
  if (file.find_program_header(PT_DYNAMIC) != nullptr) return tables;
  // A static program has no dynamic table, but applies its IFUNC relocations itself.
  for (const Elf64_Shdr& section : file.section_headers()) {
    if (section.sh_type == SHT_RELA && (section.sh_flags & SHF_ALLOC) != 0)
      tables.push_back(file.contents(section));
  }
  return tables;
}

template <typename Visit>
void for_each_entry(const ElfFile& file, Visit visit) {
  for (const ByteView table : explicit_tables(file)) {
    for (size_t at = 0; const auto entry = read_at<Elf64_Rela>(table, at); at += sizeof(Elf64_Rela)) {
      if (at % kRelocationBytesAtOnce == 0) file.note_read(kRelocationBytesAtOnce);
      visit(Entry{FileAddress(entry->r_offset), &table[at]});
    }
  }
  // An even word is an address; an odd one is a bitmap of the 63 words that come next.
  FileAddress next;
  for (ByteReader reader(file.dynamic_table(DT_RELR, DT_RELRSZ)); reader.remaining() >= 8;) {
    const auto word = reader.read<uint64_t>();
    if (word % 2 == 0) {
      visit(Entry{FileAddress(word)});
      next = FileAddress(word + 8);
      continue;
    }
    for (unsigned bit = 1; bit < 64; bit++, next = next + 8) {
      if ((word >> bit & 1U) != 0) visit(Entry{next});
    }
  }
}

std::optional<Relocation> relocation_of(const ElfFile& file, const Entry& entry) {
  if (entry.stored == nullptr) {
    const auto addend = read_at<int64_t>(file.bytes_at(entry.address), 0);
    if (!addend) return std::nullopt;
    return Relocation{.address = entry.address, .type = R_X86_64_RELATIVE, .addend = *addend};
  }
  const Elf64_Rela stored = *read_at<Elf64_Rela>({entry.stored, sizeof(Elf64_Rela)}, 0);
  Relocation relocation{.address = entry.address,
                        .type = static_cast<uint32_t>(ELF64_R_TYPE(stored.r_info)),
                        .addend = stored.r_addend};
  const uint64_t index = ELF64_R_SYM(stored.r_info);
  const auto symbol = index != 0
                          ? read_at<Elf64_Sym>(file.dynamic_table(DT_SYMTAB), index * sizeof(Elf64_Sym))
                          : std::nullopt;
  if (symbol) relocation.symbol = string_at(file.dynamic_table(DT_STRTAB, DT_STRSZ), symbol->st_name);
  return relocation;
}

}  // namespace

void for_each_relocation(const ElfFile& file, const std::function<void(const Relocation&)>& visit) {
  for_each_entry(file, [&](const Entry& entry) {
    if (const std::optional<Relocation> relocation = relocation_of(file, entry)) visit(*relocation);
  });
}

RelocationIndex::RelocationIndex(const ElfFile& file) : file_(file) {
  size_t count = 0;
  for (const ByteView table : explicit_tables(file)) count += table.size() / sizeof(Elf64_Rela);
  entries_.reserve(count);
  for_each_entry(file, [&](const Entry& entry) { entries_.push_back(entry); });
  // Linkers put the relative ones first, and in order.
  const auto rest = std::ranges::is_sorted_until(entries_, {}, &Entry::address);
  std::ranges::stable_sort(rest, entries_.end(), {}, &Entry::address);
  std::ranges::inplace_merge(entries_, rest, {}, &Entry::address);
}

std::optional<Relocation> RelocationIndex::at(FileAddress address) const {
  const auto found = std::ranges::lower_bound(entries_, address, {}, &Entry::address);
  return found != entries_.end() && found->address == address ? relocation_of(file_, *found) : std::nullopt;
}

}  // namespace weft::symbols
