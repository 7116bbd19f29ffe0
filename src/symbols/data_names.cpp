#include "symbols/data_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "symbols/function_names.h"
#include "symbols/module_state.h"
#include "symbols/terms.h"
#include "symbols/variables.h"

namespace weft::symbols {
namespace {

// Labels, and the offsets of thread-locals, may lie between a variable's start and the address.
const Symbol* variable_holding(const SymbolTable& table, FileAddress address) {
  const std::vector<Symbol>& all = table.all();
  for (auto next = std::ranges::upper_bound(all, address, {}, &Symbol::address); next != all.begin();) {
    const Symbol& symbol = *--next;
    if (symbol.is_function()) break;
    if (symbol.kind != Symbol::Kind::object || symbol.size == 0) continue;
    const auto holds = [&](const Symbol& alias) {
      return alias.kind == Symbol::Kind::object && address - alias.address < alias.size;
    };
    const std::span<const Symbol> aliases = table.at(symbol.address);
    const auto found = std::ranges::find_if(aliases, holds);
    return found != aliases.end() ? &*found : nullptr;
  }
  return nullptr;
}

trace::TypeRef type_of_variable_at(const Image& image, FileAddress address, std::string_view name) {
  DebugInformation* debug = image.module->state().debug();
  if (debug == nullptr) return nullptr;
  const Frame frame{image, {&image, 1}};
  for (const NamedDie& entry : debug->find_named_anywhere(name_components(name).back())) {
    if (!entry.die.has_own(DW_AT_location)) continue;
    const Variable variable = describe_variable(frame, entry.die).variable;
    if (variable.pieces.empty() || variable.pieces.front().kind != Piece::Kind::memory) continue;
    if (terms::constant_value(variable.pieces.front().term) == image.bias.to_runtime(address).value)
      return variable.type;
  }
  return nullptr;
}

// Goes one level into `type`, or gives null.
trace::TypeRef enter_part(const trace::Type& type, uint64_t& offset, std::string& path) {
  if (type.kind == trace::TypeKind::array && type.element->size != 0) {
    path += fmt::format("[{}]", offset / type.element->size);
    offset %= type.element->size;
    return type.element;
  }
  // The last, since an empty base or the padding at the end of one may overlap a member.
  const auto member = std::find_if(type.members.rbegin(), type.members.rend(), [&](const trace::Member& it) {
    return it.virtual_base_slot == 0 && it.bit_size == 0 && offset - it.bit_offset / 8 < it.type->size;
  });
  if (member == type.members.rend()) return nullptr;
  // std::array's only member would add nothing.
  if (!member->is_base && !member->name.empty() && member->name != "_M_elems") path += "." + member->name;
  offset -= member->bit_offset / 8;
  return member->type;
}

}  // namespace

std::string DataNames::name(const Image& image, FileAddress address, uint64_t size) {
  const Symbol* symbol = variable_holding(image.module->state().symbols(), address);
  if (symbol == nullptr) return "";
  // A function's static variable has a number in its symbol.
  std::string path = source_name(symbol->name.substr(0, symbol->name.find('.', 1)));
  uint64_t offset = address - symbol->address;
  if (symbol->size > size && !path.empty()) {
    const auto [known, is_new] = types_.try_emplace({image.module.get(), symbol->address});
    if (is_new) known->second = type_of_variable_at(image, symbol->address, path);
    for (trace::TypeRef type = known->second; type != nullptr && type->size > size;)
      type = enter_part(*type, offset, path);
  }
  return offset == 0 ? path : fmt::format("{}+{:#x}", path, offset);
}

}  // namespace weft::symbols
