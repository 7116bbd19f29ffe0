#include "symbols/usdt_symbols.h"

#include <algorithm>
#include <cctype>

#include "symbols/function_names.h"
#include "symbols/module_state.h"
#include "symbols/thread_locals.h"

namespace weft::symbols {
namespace {

// Each file may have a static variable of the same name, and has the same labels for its constants. The local
// symbols at the start of the site's function tell which file it is from.
const Symbol* symbol_seen_from(const Frame& frame, std::string_view name) {
  const SymbolTable& table = frame.module().symbols();
  const std::vector<const Symbol*> symbols = table.find_all(name);
  if (symbols.size() == 1 && !name.starts_with(".L")) return symbols[0];
  const std::optional<FileAddress> entry = frame.module().function_entry_of(frame.position.address);
  for (const Symbol& neighbour : entry ? table.at(*entry) : std::span<const Symbol>()) {
    if (neighbour.source_file == 0) continue;
    const auto own = std::ranges::find(symbols, neighbour.source_file, &Symbol::source_file);
    if (own != symbols.end()) return *own;
  }
  return nullptr;
}

// A local variable of the same name may hide it, but no operand has a symbol for one of those.
TermRef address_by_debug_information(const Scope& scope, std::string_view name) {
  const auto variable = scope.has_debug_information() ? scope.find_variable(source_name(name)) : std::nullopt;
  if (!variable || variable->pieces.empty() || variable->pieces[0].kind != Piece::Kind::memory)
    return nullptr;
  const TermRef& address = variable->pieces[0].term;
  const Term* base = address.get();
  while (base != nullptr && !base->operands.empty()) base = base->operands[0].get();
  return base != nullptr && base->kind != Term::Kind::reg ? address : nullptr;
}

}  // namespace

TermRef value_of_operand_symbol(const Frame& frame, const Scope& scope, std::string_view word) {
  const std::string_view name = word.substr(0, word.find('@'));
  std::string relocation(word.substr(name.size()));
  for (char& letter : relocation)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (relocation == "@gotpcrel") {
    const std::optional<FileAddress> slot = frame.module().got_slot_of(name);
    return slot ? frame.runtime_address(*slot) : nullptr;
  }
  const Symbol* symbol = symbol_seen_from(frame, name);
  if (relocation == "@dtpoff") return symbol != nullptr ? terms::constant(symbol->address.value) : nullptr;
  if (relocation.empty())
    return symbol != nullptr ? frame.runtime_address(symbol->address)
                             : address_by_debug_information(scope, name);
  if (relocation != "@tpoff") return nullptr;
  const TermRef address = symbol != nullptr
                              ? thread_local_address(frame.image, frame.process, symbol->address.value)
                              : address_by_debug_information(scope, name);
  if (address == nullptr) return nullptr;
  return terms::binary(Term::Kind::subtract, address, terms::leaf(Term::Kind::thread_pointer));
}

}  // namespace weft::symbols
