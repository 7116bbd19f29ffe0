#include "sites/unnamed_functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/names.h"
#include "patch/module_code_state.h"
#include "symbols/code_description.h"
#include "symbols/module_state.h"
#include "symbols/stack_rules.h"

namespace weft::sites {
namespace {

std::string name_for(const symbols::Module& module, FileAddress entry) {
  return fmt::format("{}+{:#x}", module.file_name(), entry.value);
}

// The cold part of a function has an unwind entry too. It starts with its function's frame, unless that has
// none; then nothing calls it, and it is reached by a conditional jump or goes back.
bool is_called(patch::ModuleCode& code, FileAddress start) {
  const symbols::Module& module = *code.state().module;
  const symbols::UnwindRow row = module.unwind_row_at(start);
  if (row.base != symbols::UnwindRow::Base::rsp || row.offset != 8 ||
      symbols::stub_section_at(module, start) != nullptr)
    return false;
  if ((code.state().map().marks(start) & patch::kReferenced) != 0) return true;
  const std::vector<patch::Instruction> branches = code.state().map().direct_branches_to(start);
  if (branches.empty() || std::ranges::any_of(branches, &patch::Instruction::is_call)) return true;
  const auto goes_back = [&](const patch::Instruction& it) {
    const symbols::CodeUnit* unit = it.is_direct_jump() ? module.code_unit_at(it.target) : nullptr;
    return unit != nullptr && unit->range.begin != start && unit->range.begin != it.target &&
           symbols::stub_section_at(module, it.target) == nullptr;
  };
  return std::ranges::count(branches, patch::Instruction::Kind::jump, &patch::Instruction::kind) != 0 &&
         std::ranges::none_of(code.state().instructions_from(start), goes_back);
}

}  // namespace

std::optional<FileAddress> address_in_name(const symbols::Module& module, std::string_view name) {
  const size_t plus = name.rfind("+0x");
  if (plus == std::string_view::npos || !module_matches(module, name.substr(0, plus))) return std::nullopt;
  uint64_t address = 0;
  const char* end = name.data() + name.size();
  const auto [last, failure] = std::from_chars(name.data() + plus + 3, end, address, 16);
  return last == end && failure == std::errc() ? std::optional(FileAddress(address)) : std::nullopt;
}

Result<symbols::CodeSite> function_starting_at(patch::ModuleCode& code, FileAddress address) {
  const symbols::Module& module = *code.state().module;
  symbols::CodeSite site = WEFT_TRY(module.site_at(address));
  std::optional<FileAddress> entry = module.state().function_entry_of(address);
  if (entry != address && !module.state().symbols().is_complete())
    entry = std::max(entry, symbols::inferred_function_at(module, address));
  if (entry != address) {
    const std::string around = !site.function.empty() ? site.function : entry ? name_for(module, *entry) : "";
    return error("probe.not_a_function_start",
                 {{"module", module.file_name()}, {"address", Hex{address.value}}, {"function", around}});
  }
  if (site.function.empty() || site.kind != symbols::CodeSite::Kind::function_entry)
    site.function = name_for(module, address);
  site.kind = symbols::CodeSite::Kind::function_entry;
  return site;
}

std::vector<symbols::CodeSite> find_unnamed_functions(patch::ModuleCode& code, std::string_view pattern) {
  const symbols::Module& module = *code.state().module;
  std::vector<symbols::CodeSite> sites;
  for (const symbols::CodeUnit& unit : module.code_units()) {
    if (!unit.name.empty()) continue;
    std::string name = name_for(module, unit.range.begin);
    if (wildcard_matches(pattern, name) && module.state().function_at(unit.range.begin) == nullptr &&
        is_called(code, unit.range.begin))
      sites.push_back({.kind = symbols::CodeSite::Kind::function_entry,
                       .address = unit.range.begin,
                       .function = std::move(name)});
  }
  return sites;
}

}  // namespace weft::sites
