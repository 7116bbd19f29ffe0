// A module's DWARF. Each table of each unit is read when it is first needed, and then kept.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/mapping.h"
#include "symbols/dwarf/function.h"
#include "symbols/dwarf/language.h"
#include "symbols/dwarf/line_table.h"
#include "symbols/dwarf/name_index.h"
#include "symbols/dwarf/package.h"

namespace weft::symbols {

class DebugInformation;
class TypeReader;

class Unit {
 public:
  Unit(DebugInformation& owner, Dwarf_CU* unit);

  // Under split DWARF, the root in the .dwo file.
  [[nodiscard]] const Die& root() const;
  [[nodiscard]] uint64_t language() const { return root().number(DW_AT_language).value_or(0); }
  [[nodiscard]] bool is_c() const { return is_c_language(language()); }
  [[nodiscard]] bool is_from_gcc() const { return root().text(DW_AT_producer).starts_with("GNU "); }
  // Its entries are in a .dwp file, which cannot be used, so root() is only the skeleton.
  [[nodiscard]] bool is_in_package() const;
  [[nodiscard]] std::vector<FileRange> ranges() const { return skeleton_.ranges(); }
  [[nodiscard]] const LineTable& lines() const;
  [[nodiscard]] const NameIndex& names() const;
  [[nodiscard]] const std::vector<Function>& functions() const;
  [[nodiscard]] const Function* function_at(FileAddress address) const;

  // For decoding locations.
  [[nodiscard]] const DwarfSections& sections() const;
  [[nodiscard]] unsigned version() const { return version_; }
  [[nodiscard]] unsigned offset_size() const { return offset_size_; }
  [[nodiscard]] bool is_split() const { return root() != skeleton_; }
  [[nodiscard]] uint64_t base_address() const;
  [[nodiscard]] uint64_t indexed_address(uint64_t index) const;
  [[nodiscard]] Die die_at(uint64_t offset_in_unit) const;
  // The bytes from the attribute's value on, and that value as an offset into another section.
  [[nodiscard]] ByteReader bytes_of(const Dwarf_Attribute& attribute) const;
  [[nodiscard]] std::optional<uint64_t> section_offset(const Die& die, unsigned name) const;

 private:
  // Null unless this is a skeleton, and libdw has found its other half.
  [[nodiscard]] Die split_root() const;

  struct FunctionRange {
    FileRange range;
    const Function* function;
  };

  DebugInformation& owner_;
  Die skeleton_;  // the root in the file that has the code
  Dwarf_Half version_ = 0;
  uint8_t type_ = 0;
  uint8_t offset_size_ = 4;
  Lazy<Die> root_;
  Lazy<LineTable> lines_;
  Lazy<NameIndex> names_;
  Lazy<std::vector<Function>> functions_;
  Lazy<std::vector<FunctionRange>> function_ranges_;
};

struct SourcePosition {
  const LineTable* table = nullptr;
  uint64_t file = 0;
  uint32_t line = 0;

  [[nodiscard]] std::string path() const { return table != nullptr ? table->path(file) : ""; }
  [[nodiscard]] std::string_view base_name() const { return table != nullptr ? table->base_name(file) : ""; }
};

class DebugInformation {
 public:
  // `holder` has the DWARF for `code`, and may be the same file. Null if it cannot be used.
  static std::unique_ptr<DebugInformation> open(const ElfFile& code, const ElfFile& holder,
                                                const std::string& root);
  // `dwarf` is that of the file, and outlives this.
  static std::unique_ptr<DebugInformation> borrow(const ElfFile& file, Dwarf* dwarf);
  DebugInformation(const DebugInformation&) = delete;
  ~DebugInformation();

  [[nodiscard]] const ElfFile& code() const { return code_; }
  [[nodiscard]] Dwarf_CFI* frame_information() const { return dwarf_getcfi(dwarf_); }
  TypeReader& types() { return *types_; }
  const DwarfSections& sections_of(Dwarf_CU* unit);

  const std::vector<const Unit*>& units();
  const Unit& unit_of(Dwarf_CU* unit);
  const Unit* unit_at(FileAddress address);
  const Function* function_at(FileAddress address);

  // Nothing if the units' languages differ in what they imply.
  std::optional<Language> common_language();

  std::string_view scope_of(const Die& die);
  std::string qualified_name(const Die& die);
  // As source_name() gives it for the function's symbol.
  std::string function_name(const Die& function);
  SourcePosition declared_at(const Die& die);

  // The unit, and those that it imports.
  std::vector<const Unit*> with_imports(const Unit& unit);
  static std::vector<NamedDie> find_named(const std::vector<const Unit*>& units, std::string_view name);
  const std::vector<NamedDie>& find_named_anywhere(std::string_view name);
  // For a type that its unit only declares, the other units' definition if they agree; else the type itself.
  Die definition_of(const Die& type);

 private:
  friend class Unit;
  using Handle = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;
  struct UnitRange {
    FileRange range;
    const Unit* unit;
  };

  explicit DebugInformation(const ElfFile& code);
  bool open_supplement(const ElfFile& holder, const std::string& root);
  std::vector<const Unit*> with_imports(std::vector<const Unit*> units);

  const ElfFile& code_;
  std::unique_ptr<ElfFile> supplement_file_;
  std::vector<Mapping> inflated_sections_;
  Handle supplement_{nullptr, &dwarf_end};
  bool has_package_ = false;
  std::unique_ptr<Package> package_;
  Handle own_dwarf_{nullptr, &dwarf_end};
  Dwarf* dwarf_ = nullptr;
  std::shared_ptr<TypeReader> types_;
  std::map<Dwarf*, DwarfSections> sections_;
  std::deque<Unit> unit_storage_;
  std::unordered_map<Dwarf_CU*, const Unit*> known_units_;
  Lazy<std::vector<const Unit*>> units_;
  Lazy<std::vector<const Unit*>> units_with_imports_;
  Lazy<std::vector<UnitRange>> unit_ranges_;
  Lazy<std::optional<Language>> common_language_;
  std::unordered_map<std::string, std::vector<NamedDie>> named_anywhere_;
};

}  // namespace weft::symbols
