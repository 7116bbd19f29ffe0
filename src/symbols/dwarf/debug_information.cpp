#include "symbols/dwarf/debug_information.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>

#include "symbols/dwarf/type_reader.h"
#include "symbols/elf/compressed_sections.h"
#include "symbols/elf/debug_files.h"
#include "symbols/function_names.h"
#include "symbols/sorted.h"

namespace weft::symbols {
namespace {

// C lets each file give a struct's name a meaning of its own.
bool have_same_layout(const Die& left, const Die& right) {
  const auto members_of = [](const Die& type) {
    std::vector<std::pair<std::string_view, std::optional<uint64_t>>> members;
    for (const Die& child : type.children()) {
      if (child.tag() == DW_TAG_member)
        members.emplace_back(child.name(), child.number(DW_AT_data_member_location));
    }
    return members;
  };
  return left.number(DW_AT_byte_size) == right.number(DW_AT_byte_size) &&
         members_of(left) == members_of(right);
}

}  // namespace

DebugInformation::DebugInformation(const ElfFile& code)
    : code_(code), types_(std::make_shared<TypeReader>(*this)) {}

DebugInformation::~DebugInformation() = default;

std::unique_ptr<DebugInformation> DebugInformation::open(const ElfFile& code, const ElfFile& holder,
                                                         const std::string& root) {
  std::unique_ptr<DebugInformation> debug(new DebugInformation(code));
  const std::unique_ptr<ElfFile> package = find_package(code, holder, root);
  if (package != nullptr) debug->package_ = Package::open(*package, holder);
  debug->has_package_ = package != nullptr || access((root + code.path() + ".dwp").c_str(), F_OK) == 0;
  if (debug->package_ == nullptr) {
    debug->inflated_sections_ = inflate_sections(holder.handle());
    debug->own_dwarf_.reset(dwarf_begin_elf(holder.handle(), DWARF_C_READ, nullptr));
  }
  debug->dwarf_ = debug->package_ != nullptr ? debug->package_->skeletons() : debug->own_dwarf_.get();
  if (debug->dwarf_ == nullptr || !debug->open_supplement(holder, root)) return nullptr;
  return debug;
}

std::unique_ptr<DebugInformation> DebugInformation::borrow(const ElfFile& file, Dwarf* dwarf) {
  std::unique_ptr<DebugInformation> debug(new DebugInformation(file));
  debug->dwarf_ = dwarf;
  return debug;
}

// Left to itself, libdw would take a file of the right name from another build.
bool DebugInformation::open_supplement(const ElfFile& holder, const std::string& root) {
  const char* name = nullptr;
  const void* build_id = nullptr;
  const ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf_, &name, &build_id);
  if (size <= 0) return true;
  supplement_file_ =
      find_supplement(holder, name, {static_cast<const uint8_t*>(build_id), static_cast<size_t>(size)}, root);
  if (supplement_file_ == nullptr) return false;
  std::ranges::move(inflate_sections(supplement_file_->handle()), std::back_inserter(inflated_sections_));
  supplement_.reset(dwarf_begin_elf(supplement_file_->handle(), DWARF_C_READ, nullptr));
  if (supplement_ != nullptr) dwarf_setalt(dwarf_, supplement_.get());
  return true;
}

const DwarfSections& DebugInformation::sections_of(Dwarf_CU* unit) {
  Dwarf* file = dwarf_cu_getdwarf(unit);
  return sections_.try_emplace(file, file).first->second;
}

const Unit& DebugInformation::unit_of(Dwarf_CU* unit) {
  const Unit*& known = known_units_[unit];
  if (known == nullptr) known = &unit_storage_.emplace_back(*this, unit);
  return *known;
}

const std::vector<const Unit*>& DebugInformation::units() {
  return units_.get([&] {
    std::vector<const Unit*> units;
    Dwarf_CU* unit = nullptr;
    while (dwarf_get_units(dwarf_, unit, &unit, nullptr, nullptr, nullptr, nullptr) == 0) {
      units.push_back(&unit_of(unit));
    }
    return units;
  });
}

// From the units themselves, since clang writes no .debug_aranges.
const Unit* DebugInformation::unit_at(FileAddress address) {
  const auto& sorted = unit_ranges_.get([&] {
    std::vector<UnitRange> ranges;
    for (const Unit* unit : units()) {
      for (const FileRange range : unit->ranges()) {
        if (range.size() != 0 && code_.is_code(range.begin)) ranges.push_back({range, unit});
      }
    }
    sort_by_range(ranges);
    return ranges;
  });
  const UnitRange* found = find_by_range(sorted, address);
  return found != nullptr ? found->unit : nullptr;
}

const Function* DebugInformation::function_at(FileAddress address) {
  const Unit* unit = unit_at(address);
  return unit != nullptr ? unit->function_at(address) : nullptr;
}

std::optional<Language> DebugInformation::common_language() {
  return common_language_.get([&] {
    std::optional<Language> common;
    for (const Unit* unit : units()) {
      const std::optional<Language> own = language_numbered(unit->language());
      if (own && common && own != common) return std::optional<Language>();
      if (own) common = own;
    }
    return common;
  });
}

std::string_view DebugInformation::scope_of(const Die& die) {
  const Die declaration = die.declaration();
  if (!declaration || unit_of(declaration.unit()).is_c()) return {};
  return unit_of(declaration.unit()).names().scope_of(declaration);
}

std::string DebugInformation::qualified_name(const Die& die) {
  return std::string(scope_of(die)).append(die.name());
}

std::string DebugInformation::function_name(const Die& function) {
  const std::string_view symbol = function.linkage_name();
  if (symbol.starts_with("_Z") || symbol.starts_with("_R")) return source_name(symbol);
  return qualified_name(function);
}

SourcePosition DebugInformation::declared_at(const Die& die) {
  const auto file = die.attribute(DW_AT_decl_file);
  if (!file) return {};
  return {&unit_of(file->cu).lines(), die.number(DW_AT_decl_file).value_or(0),
          static_cast<uint32_t>(die.number(DW_AT_decl_line).value_or(0))};
}

std::vector<const Unit*> DebugInformation::with_imports(const Unit& unit) {
  return with_imports(std::vector{&unit});
}

std::vector<const Unit*> DebugInformation::with_imports(std::vector<const Unit*> units) {
  std::unordered_set<const Unit*> seen(units.begin(), units.end());
  for (size_t index = 0; index < units.size(); index++) {
    for (const Die& root : units[index]->names().imports()) {
      const Unit* imported = &unit_of(root.unit());
      if (seen.insert(imported).second) units.push_back(imported);
    }
  }
  return units;
}

std::vector<NamedDie> DebugInformation::find_named(const std::vector<const Unit*>& units,
                                                   std::string_view name) {
  std::vector<NamedDie> found;
  for (const Unit* unit : units) {
    for (auto [entry, last] = unit->names().entries().equal_range(name); entry != last; ++entry) {
      found.push_back(entry->second);
    }
  }
  return found;
}

const std::vector<NamedDie>& DebugInformation::find_named_anywhere(std::string_view name) {
  const auto [known, is_new] = named_anywhere_.try_emplace(std::string(name));
  if (is_new)
    known->second = find_named(units_with_imports_.get([&] { return with_imports(units()); }), name);
  return known->second;
}

Die DebugInformation::definition_of(const Die& type) {
  if (const Die in_type_unit = type.reference(DW_AT_signature)) return in_type_unit;
  if (!type.is_declaration()) return type;
  Die definition;
  for (const NamedDie& other : find_named_anywhere(type.name())) {
    const bool is_same_kind = type.is_aggregate() ? other.die.is_aggregate() : other.die.tag() == type.tag();
    if (!is_same_kind || other.die.is_declaration() || scope_of(other.die) != scope_of(type)) continue;
    if (!unit_of(type.unit()).is_c()) return other.die;
    if (definition && !have_same_layout(definition, other.die)) return type;
    if (!definition) definition = other.die;
  }
  return definition ? definition : type;
}

}  // namespace weft::symbols
