// The defined symbols of a module, from its dynamic table, its own symbol table and its debug file's.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "symbols/elf/file.h"
#include "symbols/lazy.h"

namespace weft::symbols {

struct Symbol {
  enum class Kind : uint8_t { function, ifunc, object, thread_local_object, label };

  std::string_view name;  // without a version
  FileAddress address;    // for a thread-local, its offset in the module's block
  uint64_t size = 0;
  Kind kind = Kind::label;
  bool is_local = false;
  bool is_old_version = false;
  uint32_t source_file = 0;  // the same for local symbols of one object file

  [[nodiscard]] bool is_function() const { return kind == Kind::function || kind == Kind::ifunc; }
};

// An exported function, by its name and version. Nothing if the module has none such.
std::optional<Symbol> find_versioned_symbol(const ElfFile& file, std::string_view name,
                                            std::string_view version);

class SymbolTable {
 public:
  SymbolTable(const ElfFile& file, const ElfFile* debug_file);

  // By address; among aliases, the name that people know comes first.
  [[nodiscard]] const std::vector<Symbol>& all() const { return symbols_; }
  [[nodiscard]] std::span<const Symbol> at(FileAddress address) const;
  [[nodiscard]] const Symbol* function_at(FileAddress address) const;
  // Prefers a global symbol, in its default version.
  [[nodiscard]] const Symbol* find(std::string_view name) const;
  [[nodiscard]] std::vector<const Symbol*> find_all(std::string_view name) const;
  // Also by a C++ or Rust name.
  [[nodiscard]] const Symbol* find_by_source_name(std::string_view name) const;
  // Whether local symbols were kept.
  [[nodiscard]] bool is_complete() const { return is_complete_; }

  [[nodiscard]] std::vector<FileAddress> cold_parts_of(FileAddress entry) const;
  [[nodiscard]] std::optional<FileAddress> owner_of_cold_part(FileAddress part) const;

 private:
  struct ColdParts {
    std::unordered_multimap<uint64_t, FileAddress> by_owner;
    std::unordered_map<uint64_t, FileAddress> owners;
  };

  void read_dynamic(const ElfFile& file);
  void read_static(const ElfFile& file, const ElfFile& holder);
  void add(const ElfFile& file, const Elf64_Sym& entry, Symbol symbol);
  [[nodiscard]] const std::unordered_multimap<std::string_view, const Symbol*>& by_name() const;
  [[nodiscard]] const ColdParts& cold_parts() const;

  std::vector<Symbol> symbols_;
  bool is_complete_ = false;
  Lazy<std::unordered_multimap<std::string_view, const Symbol*>> by_name_;
  Lazy<ColdParts> cold_parts_;
  mutable std::unordered_map<std::string, const Symbol*> by_source_name_;
};

}  // namespace weft::symbols
