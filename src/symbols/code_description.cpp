#include "symbols/code_description.h"

#include <fmt/format.h>

#include <algorithm>

#include "symbols/callers.h"
#include "symbols/function_names.h"
#include "symbols/module_state.h"
#include "symbols/stack_rules.h"
#include "trace/code_word.h"

namespace weft::symbols {
namespace {

std::string in_hexadecimal(ByteView bytes) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : bytes) text += {kHexDigits[byte >> 4U], kHexDigits[byte & 15U]};
  return text;
}

// The innermost function is at the address's own line, and each other at its call of the one before.
std::vector<trace::SourceLine> source_lines_at(const Module& module, FileAddress address,
                                               std::optional<BlockIndex> innermost) {
  DebugInformation* debug = module.state().debug();
  const Unit* unit = debug != nullptr ? debug->unit_at(address) : nullptr;
  if (unit == nullptr) return {};
  const LineTable& table = unit->lines();
  const LineRow* row = table.row_at(address);
  std::vector<trace::SourceLine> lines(1);
  if (row != nullptr) lines.front() = {table.path(row->file), row->line};
  const Function* function = unit->function_at(address);
  if (function == nullptr) return lines;
  for (const BlockIndex block :
       inlined_copies_around(*function, innermost.value_or(function->innermost_block_at(address)))) {
    const Die& copy = function->blocks()[block].die;
    const std::optional<uint64_t> file = copy.number(DW_AT_call_file);
    lines.push_back(
        {file ? table.path(*file) : "", static_cast<uint32_t>(copy.number(DW_AT_call_line).value_or(0))});
  }
  return lines;
}

// Several functions can begin at one address, whose instruction may belong to yet another.
void start_from_scope(const Module& module, uint64_t scope_key, trace::Symbol& symbol) {
  const std::optional<BlockIndex> block = block_of_scope_key(scope_key);
  const Function* function = block ? module.state().function_at(symbol.file_address) : nullptr;
  if (function == nullptr || *block >= function->blocks().size()) return;
  std::vector<std::string> names;
  for (const BlockIndex copy : inlined_copies_around(*function, *block))
    names.push_back(module.state().debug()->function_name(function->blocks()[copy].die));
  names.push_back(symbol.functions.back());
  const bool is_outer_part = names.size() <= symbol.lines.size() &&
                             std::equal(names.rbegin(), names.rend(), symbol.functions.rbegin());
  if (is_outer_part) {
    symbol.lines.erase(symbol.lines.begin(), symbol.lines.end() - std::ssize(names));
  } else {
    symbol.lines = source_lines_at(module, symbol.file_address, block);
  }
  symbol.functions = std::move(names);
}

// A stub jumps through a slot, and the slot's relocation names the function.
std::string function_behind_stub(const Module& module, FileRange stub) {
  constexpr size_t kJumpSize = 6;
  const ByteView rest = module.bytes_at(stub.begin);
  const ByteView code = rest.first(std::min<size_t>(rest.size(), stub.size()));
  const size_t jump = as_text(code).find("\xff\x25");
  if (jump == std::string_view::npos) return "";
  const int64_t distance = read_at<int32_t>(code, jump + 2).value_or(0);
  const FileAddress slot = stub.begin + jump + kJumpSize + static_cast<uint64_t>(distance);
  const std::optional<Relocation> found = module.relocation_at(slot);
  if (!found) return "";
  if (!found->symbol.empty()) return source_name(found->symbol);
  return module.state().real_function_name(FileAddress(static_cast<uint64_t>(found->addend)));
}

void describe_stub(const Module& module, const Section& section, trace::Symbol& symbol) {
  const bool is_short = section.name == ".plt.got" && read_at<uint8_t>(section.bytes, 0) == 0xff;
  const uint64_t size = is_short ? 8 : 16;
  const FileAddress start = section.range.begin + round_down(symbol.file_address - section.range.begin, size);
  symbol.code = {start, start + size};
  const std::string function = function_behind_stub(module, symbol.code);
  symbol.functions = {function.empty() ? section.name : function + "@plt"};
}

// In a stripped module without unwind entries, a symbol that has no size seems to cover the code behind it.
void correct_by_code(const Module& module, trace::Symbol& symbol) {
  const FileAddress address = symbol.file_address;
  if (is_at_signal_return(module, address)) {
    symbol.functions = {"__restore_rt"};
  } else if (symbol.code.size() != 0 && inferred_function_at(module, address) > symbol.code.begin) {
    symbol.functions.clear();
    symbol.code = {};
  }
}

}  // namespace

const Section* stub_section_at(const Module& module, FileAddress address) {
  for (const Section& section : module.sections()) {
    if (section.executable && section.range.contains(address))
      return section.name.starts_with(".plt") || section.name == ".iplt" ? &section : nullptr;
  }
  return nullptr;
}

trace::Symbol describe_code(const Module& module, FileAddress address, uint64_t scope_key) {
  trace::Symbol symbol{.functions = module.functions_at(address),
                       .module = std::string(module.file_name()),
                       .file_address = address,
                       .path = module.path(),
                       .build_id = in_hexadecimal(module.state().file().build_id())};
  if (const CodeUnit* unit = module.code_unit_at(address)) symbol.code = unit->range;
  if (!module.state().symbols().is_complete()) correct_by_code(module, symbol);
  if (!symbol.functions.empty()) {
    symbol.lines = source_lines_at(module, address, std::nullopt);
    start_from_scope(module, scope_key, symbol);
  } else if (const Section* stubs = stub_section_at(module, address)) {
    describe_stub(module, *stubs, symbol);
  }
  return symbol;
}

trace::Symbol describe_unknown_code(uint64_t word) {
  const uint64_t address = trace::address_in(word);
  return {.address = RuntimeAddress(word),
          .functions = {fmt::format("[unknown]+{:#x}", address)},
          .module = "[unknown]",
          .file_address = FileAddress(address)};
}

}  // namespace weft::symbols
