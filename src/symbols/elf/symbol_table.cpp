#include "symbols/elf/symbol_table.h"

#include <algorithm>
#include <tuple>

#include "symbols/function_names.h"

namespace weft::symbols {
namespace {

constexpr uint16_t kHiddenVersion = 0x8000;

// Only the hash tables tell how long the dynamic symbol table is, once section headers are gone.
uint64_t count_dynamic_symbols(const ElfFile& file) {
  for (const Elf64_Shdr& section : file.section_headers()) {
    if (section.sh_type == SHT_DYNSYM) return section.sh_size / sizeof(Elf64_Sym);
  }
  if (const auto chains = read_at<uint32_t>(file.dynamic_table(DT_HASH), 4)) return *chains;
  ByteReader reader(file.dynamic_table(DT_GNU_HASH));
  const auto buckets = reader.read<uint32_t>();
  const auto first_hashed = reader.read<uint32_t>();
  const uint64_t filter_words = reader.read<uint32_t>();
  reader.take(4 + filter_words * 8);
  uint64_t last = 0;
  for (uint32_t bucket = 0; bucket < buckets && !reader.failed(); bucket++) {
    last = std::max<uint64_t>(last, reader.read<uint32_t>());
  }
  if (last < first_hashed) return first_hashed;
  reader.take((last - first_hashed) * 4);
  while (reader.read<uint32_t>() % 2 == 0 && !reader.failed()) last++;
  return last + 1;
}

std::optional<Symbol::Kind> kind_of(const ElfFile& file, const Elf64_Sym& entry, bool is_local) {
  const bool is_code = file.is_code(FileAddress(entry.st_value));
  switch (ELF64_ST_TYPE(entry.st_info)) {
    case STT_FUNC:
      return is_code ? Symbol::Kind::function : Symbol::Kind::label;
    case STT_GNU_IFUNC:
      return is_code ? Symbol::Kind::ifunc : Symbol::Kind::label;
    case STT_OBJECT:
      return Symbol::Kind::object;
    case STT_TLS:
      return Symbol::Kind::thread_local_object;
    case STT_NOTYPE:
      return is_code && !is_local && entry.st_size != 0 ? Symbol::Kind::function : Symbol::Kind::label;
    default:
      return std::nullopt;
  }
}

auto preference(const Symbol& symbol) {
  return std::tuple(symbol.is_old_version, symbol.is_local, symbol.name.find_first_not_of('_'),
                    symbol.name.size(), symbol.name);
}

std::optional<uint16_t> number_of_version(const ElfFile& file, std::string_view version) {
  const ByteView names = file.dynamic_table(DT_STRTAB, DT_STRSZ);
  const ByteView table = file.dynamic_table(DT_VERDEF);
  for (size_t at = 0; const auto definition = read_at<Elf64_Verdef>(table, at);) {
    const auto first_name = read_at<Elf64_Verdaux>(table, at + definition->vd_aux);
    if (first_name && string_at(names, first_name->vda_name) == version) return definition->vd_ndx;
    if (definition->vd_next == 0) break;
    at += definition->vd_next;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Symbol> find_versioned_symbol(const ElfFile& file, std::string_view name,
                                            std::string_view version) {
  const std::optional<uint16_t> wanted = number_of_version(file, version);
  const ByteView names = file.dynamic_table(DT_STRTAB, DT_STRSZ);
  ByteReader entries(file.dynamic_table(DT_SYMTAB));
  ByteReader versions(file.dynamic_table(DT_VERSYM));
  for (uint64_t left = wanted ? count_dynamic_symbols(file) : 0; left > 0 && !entries.failed(); left--) {
    const auto entry = entries.read<Elf64_Sym>();
    if ((versions.read<uint16_t>() & (kHiddenVersion - 1)) != *wanted ||
        string_at(names, entry.st_name) != name)
      continue;
    const Symbol symbol{.address = FileAddress(entry.st_value),
                        .kind = kind_of(file, entry, false).value_or(Symbol::Kind::label)};
    if (symbol.is_function()) return symbol;
  }
  return std::nullopt;
}

SymbolTable::SymbolTable(const ElfFile& file, const ElfFile* debug_file) {
  read_dynamic(file);
  read_static(file, file);
  if (debug_file != nullptr) read_static(file, *debug_file);
  std::sort(symbols_.begin(), symbols_.end(), [](const Symbol& left, const Symbol& right) {
    return left.address != right.address ? left.address < right.address
                                         : preference(left) < preference(right);
  });
  const auto same = [](const Symbol& left, const Symbol& right) {
    return left.address == right.address && left.name == right.name;
  };
  symbols_.erase(std::unique(symbols_.begin(), symbols_.end(), same), symbols_.end());
}

void SymbolTable::read_dynamic(const ElfFile& file) {
  const ByteView names = file.dynamic_table(DT_STRTAB, DT_STRSZ);
  ByteReader entries(file.dynamic_table(DT_SYMTAB));
  ByteReader versions(file.dynamic_table(DT_VERSYM));
  for (uint64_t left = count_dynamic_symbols(file); left > 0 && !entries.failed(); left--) {
    const auto entry = entries.read<Elf64_Sym>();
    const bool is_old = (versions.read<uint16_t>() & kHiddenVersion) != 0;
    add(file, entry, {.name = string_at(names, entry.st_name), .is_old_version = is_old});
  }
}

void SymbolTable::read_static(const ElfFile& file, const ElfFile& holder) {
  const std::vector<Elf64_Shdr>& sections = holder.section_headers();
  const auto table = std::ranges::find(sections, uint32_t{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return;
  const ByteView names = holder.contents(sections[table->sh_link]);
  uint32_t source_file = 0;
  for (ByteReader entries(holder.contents(*table)); entries.remaining() >= sizeof(Elf64_Sym);) {
    const auto entry = entries.read<Elf64_Sym>();
    if (ELF64_ST_TYPE(entry.st_info) == STT_FILE) source_file++;
    is_complete_ |= entry.st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
    const std::string_view name = string_at(names, entry.st_name);
    const size_t version = name.find('@');
    const bool is_old = version != std::string_view::npos && !name.substr(version).starts_with("@@");
    add(file, entry, {.name = name.substr(0, version), .is_old_version = is_old, .source_file = source_file});
  }
}

void SymbolTable::add(const ElfFile& file, const Elf64_Sym& entry, Symbol symbol) {
  if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS || symbol.name.empty()) return;
  // mold names its PLT stubs and GOT slots.
  if (symbol.name.ends_with("$plt") || symbol.name.ends_with("$pltgot") || symbol.name.ends_with("$got")) {
    return;
  }
  symbol.is_local = ELF64_ST_BIND(entry.st_info) == STB_LOCAL;
  const auto kind = kind_of(file, entry, symbol.is_local);
  if (!kind) return;
  symbol.kind = *kind;
  symbol.address = FileAddress(entry.st_value);
  symbol.size = entry.st_size;
  if (!symbol.is_local) symbol.source_file = 0;
  symbols_.push_back(symbol);
}

std::span<const Symbol> SymbolTable::at(FileAddress address) const {
  const auto [first, last] = std::ranges::equal_range(symbols_, address, {}, &Symbol::address);
  return {first, last};
}

const Symbol* SymbolTable::function_at(FileAddress address) const {
  for (const Symbol& symbol : at(address)) {
    if (symbol.is_function()) return &symbol;
  }
  return nullptr;
}

const std::unordered_multimap<std::string_view, const Symbol*>& SymbolTable::by_name() const {
  return by_name_.get([&] {
    std::unordered_multimap<std::string_view, const Symbol*> index(symbols_.size());
    for (const Symbol& symbol : symbols_) index.emplace(symbol.name, &symbol);
    return index;
  });
}

const Symbol* SymbolTable::find(std::string_view name) const {
  const Symbol* best = nullptr;
  for (auto [entry, last] = by_name().equal_range(name); entry != last; ++entry) {
    if (best == nullptr || preference(*entry->second) < preference(*best)) best = entry->second;
  }
  return best;
}

std::vector<const Symbol*> SymbolTable::find_all(std::string_view name) const {
  std::vector<const Symbol*> found;
  for (auto [entry, last] = by_name().equal_range(name); entry != last; ++entry)
    found.push_back(entry->second);
  return found;
}

const Symbol* SymbolTable::find_by_source_name(std::string_view name) const {
  if (const Symbol* exact = find(name)) return exact;
  const auto [known, is_new] = by_source_name_.try_emplace(std::string(name), nullptr);
  if (!is_new) return known->second;
  const NamePattern pattern(name, true);
  for (const Symbol& symbol : symbols_) {
    // In C, `count.0` is some function's static variable.
    const bool is_renamed =
        symbol.name.starts_with('_') || symbol.name.find(".lto_priv") != std::string::npos;
    if (is_renamed && pattern.may_match(symbol.name) && source_name(symbol.name) == name) {
      return known->second = &symbol;
    }
  }
  return nullptr;
}

const SymbolTable::ColdParts& SymbolTable::cold_parts() const {
  return cold_parts_.get([&] {
    ColdParts parts;
    for (const Symbol& part : symbols_) {
      if (!part.is_function() || role_of(part.name) != SymbolRole::cold_part) continue;
      const std::string_view name = without_cold_suffix(part.name);
      const Symbol* owner = find(name);
      for (auto [entry, last] = by_name().equal_range(name); entry != last; ++entry) {
        if (entry->second->source_file == part.source_file) owner = entry->second;
      }
      if (owner == nullptr || !parts.owners.emplace(part.address.value, owner->address).second) continue;
      parts.by_owner.emplace(owner->address.value, part.address);
    }
    return parts;
  });
}

std::vector<FileAddress> SymbolTable::cold_parts_of(FileAddress entry) const {
  std::vector<FileAddress> parts;
  for (auto [part, last] = cold_parts().by_owner.equal_range(entry.value); part != last; ++part) {
    parts.push_back(part->second);
  }
  return parts;
}

std::optional<FileAddress> SymbolTable::owner_of_cold_part(FileAddress part) const {
  const auto found = cold_parts().owners.find(part.value);
  if (found == cold_parts().owners.end()) return std::nullopt;
  return found->second;
}

}  // namespace weft::symbols
