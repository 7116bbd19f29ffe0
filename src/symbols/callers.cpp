#include "symbols/callers.h"

#include "symbols/function_names.h"
#include "symbols/module_state.h"
#include "trace/code_word.h"

namespace weft::symbols {
namespace {

// Of the innermost inlined copy around the block. If there is none, the caller is unknown.
KnownCaller caller_of_copy(const Image& image, const Function& function, BlockIndex block,
                           FileAddress address) {
  const std::vector<BlockIndex> copies = inlined_copies_around(function, block);
  if (copies.empty()) return {};
  Module::State& module = image.module->state();
  const BlockIndex caller = copies.size() > 1 ? copies[1] : kOutermostBlock;
  return {.word = word_in_block(image.bias.to_runtime(address), caller),
          .function = caller == kOutermostBlock
                          ? module.real_function_name(address)
                          : module.debug()->function_name(function.blocks()[caller].die)};
}

// Bytes that only look like a call do no harm, since nothing returns to them.
std::vector<FileAddress> returns_from_calls_of(const Module& module, FileAddress callee) {
  constexpr size_t kCallSize = 5;
  std::vector<FileAddress> returns;
  for (const Segment& segment : module.segments()) {
    const std::string_view code = segment.executable ? as_text(segment.bytes) : "";
    for (size_t at = code.find('\xe8'); at != std::string_view::npos; at = code.find('\xe8', at + 1)) {
      const FileAddress after = segment.range.begin + at + kCallSize;
      const std::optional<int32_t> distance = read_at<int32_t>(segment.bytes, at + 1);
      if (distance && after + static_cast<uint64_t>(int64_t{*distance}) == callee) returns.push_back(after);
    }
  }
  return returns;
}

// GCC splits a function into a head, which it inlines, and a rest. The rest returns to its own head, so the
// caller is the head's.
std::vector<KnownCaller> callers_of_split_part(const Image& image, FileAddress part) {
  Module::State& module = image.module->state();
  const Function* rest = module.function_at(part);
  std::vector<KnownCaller> callers;
  for (const FileAddress after : returns_from_calls_of(*image.module, part)) {
    const std::vector<std::string> names = image.module->functions_at(after - 1);
    const Function* function = module.function_at(after - 1);
    const bool is_in_head =
        !names.empty() && (names.front() == module.real_function_name(part) ||
                           (rest != nullptr && names.front() == module.debug()->function_name(rest->die())));
    if (!is_in_head) continue;
    callers.push_back(function != nullptr ? caller_of_copy(image, *function,
                                                           function->innermost_block_at(after - 1), after - 1)
                                          : KnownCaller());
    callers.back().return_address = image.bias.to_runtime(after);
  }
  return callers;
}

}  // namespace

std::vector<BlockIndex> inlined_copies_around(const Function& function, BlockIndex block) {
  std::vector<BlockIndex> copies;
  for (block = function.function_around(block); block != kOutermostBlock; block = function.caller_of(block)) {
    if (!function.continues_its_caller(block)) copies.push_back(block);
  }
  return copies;
}

std::optional<uint64_t> word_in_block(RuntimeAddress address, BlockIndex block) {
  if (scope_key_of(block) > trace::kLargestMarkedScopeKey) return std::nullopt;
  return trace::own_address_word(address.value, scope_key_of(block));
}

std::vector<KnownCaller> find_known_callers(const Image& image, const CodeSite& site,
                                            const std::function<BlockIndex()>& block_of_site) {
  Module::State& module = image.module->state();
  const bool is_entry = site.kind == CodeSite::Kind::function_entry;
  const Function* function = is_entry ? nullptr : module.function_at(site.address);
  if (function != nullptr && !inlined_copies_around(*function, block_of_site()).empty())
    return {caller_of_copy(image, *function, block_of_site(), site.address)};
  const std::optional<FileAddress> entry = is_entry ? site.address : module.function_entry_of(site.address);
  const Symbol* symbol = entry ? module.symbols().function_at(*entry) : nullptr;
  if (symbol == nullptr || role_of(symbol->name) != SymbolRole::split_part) return {};
  return callers_of_split_part(image, *entry);
}

}  // namespace weft::symbols
