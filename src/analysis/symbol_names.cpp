#include "analysis/symbol_names.h"

#include <fmt/format.h>

#include "trace/code_word.h"

namespace weft::analysis {

trace::Symbol nameless_symbol(uint64_t word) {
  return {.address = RuntimeAddress(word), .functions = {fmt::format("{:#x}", trace::address_in(word))}};
}

std::string line_identity(const trace::Symbol& symbol) {
  std::string identity = symbol.module;
  for (size_t frame = 0; frame < symbol.functions.size(); frame++) {
    const bool has_line = frame < symbol.lines.size() && symbol.lines[frame].line != 0;
    identity += fmt::format("\n{}\n{}\n{}", symbol.functions[frame], has_line ? symbol.lines[frame].file : "",
                            has_line ? symbol.lines[frame].line : symbol.file_address.value);
  }
  return identity;
}

uint32_t SymbolNames::first_on_line_of(uint32_t place) {
  const auto [known, is_new] = first_on_line_.try_emplace(place);
  if (is_new) known->second = lines_.try_emplace(line_identity(stacks_->symbols[place]), place).first->second;
  return known->second;
}

trace::StackId SymbolNames::intern(trace::AddressSpaceId space, const SlotValue& stack, Identity identity) {
  trace::Stacks::Stack frames{.is_cut = stack.status != trace::ValueStatus::present};
  frames.symbols.reserve(stack.bytes.size() / sizeof(uint64_t));
  for (ByteReader words(stack.bytes); words.remaining() >= sizeof(uint64_t);) {
    const auto word = words.read<uint64_t>();
    auto found = places_.find(key(space, word));
    if (found == places_.end()) {
      bool is_new = false;
      std::tie(found, is_new) = nameless_.try_emplace(key(space, word));
      if (is_new) found->second = stacks_->add(nameless_symbol(word));
    }
    frames.symbols.push_back(identity == Identity::line ? first_on_line_of(found->second) : found->second);
  }
  return stacks_->intern(frames);
}

}  // namespace weft::analysis
