#include "outputs/frames.h"

#include <fmt/format.h>

#include <algorithm>

#include "outputs/escape.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

bool is_of_language(const trace::Symbol& symbol, size_t frame) {
  constexpr std::string_view kModules[] = {"[",      "libc.so", "libpthread", "libstdc++",
                                           "libc++", "libgcc",  "ld-",        "libm.so"};
  constexpr std::string_view kFolders[] = {"/usr/include/", "/include/c++/", "/rustc/", "/sysdeps/"};
  const trace::SourceLine* line = line_of(symbol, frame);
  return std::ranges::any_of(kModules, [&](std::string_view it) { return symbol.module.starts_with(it); }) ||
         (line != nullptr && std::ranges::any_of(kFolders, [&](std::string_view it) {
            return line->file.find(it) != std::string::npos;
          }));
}

}  // namespace

NamedFrame own_frame_of(const trace::Stacks& stacks, trace::StackId id) {
  std::optional<NamedFrame> innermost;
  for (const uint32_t index : stacks[id].symbols) {
    const trace::Symbol& symbol = stacks.symbols[index];
    for (size_t frame = 0; frame < symbol.functions.size(); frame++) {
      if (!is_of_language(symbol, frame)) return {symbol.functions[frame], place_of(symbol, frame)};
      if (!innermost && !symbol.module.starts_with('['))
        innermost = {symbol.functions[frame], place_of(symbol, frame)};
    }
  }
  return innermost.value_or(NamedFrame{"[unknown]"});
}

const trace::SourceLine* line_of(const trace::Symbol& symbol, size_t frame) {
  const bool is_known = frame < symbol.lines.size() && !symbol.lines[frame].file.empty();
  return is_known ? &symbol.lines[frame] : nullptr;
}

std::string place_of(const trace::Symbol& symbol, size_t frame) {
  if (const trace::SourceLine* line = line_of(symbol, frame); line != nullptr && line->line != 0)
    return fmt::format("{}:{}", file_name(line->file), line->line);
  if (symbol.file_address.value == 0) return "";
  std::string place = fmt::format("{}+{:#x}", symbol.module, symbol.file_address.value);
  return place != symbol.functions[frame] ? place : "";
}

std::string frame_text(const trace::Symbol& symbol) {
  const std::string place = line_of(symbol) != nullptr ? place_of(symbol) : symbol.module;
  return symbol.functions.front() + (place.empty() ? "" : " (" + place + ")");
}

Frames::Frames(const analysis::SymbolNames& names, trace::AddressSpaceId space,
               const analysis::SlotValue& stack)
    : is_cut_(stack.is_truncated()) {
  symbols_.reserve(stack.bytes.size() / sizeof(uint64_t));
  for (ByteReader words(stack.bytes); words.remaining() >= sizeof(uint64_t);) {
    const auto word = words.read<uint64_t>();
    const trace::Symbol* symbol = names.find(space, word);
    symbols_.push_back(symbol != nullptr ? symbol : &nameless_.emplace_back(analysis::nameless_symbol(word)));
  }
}

Frames::Frames(const trace::Stacks& stacks, trace::StackId id) : is_cut_(stacks[id].is_cut) {
  for (const uint32_t symbol : stacks[id].symbols) symbols_.push_back(&stacks.symbols[symbol]);
}

void Frames::append_text(std::string& out) const {
  unsigned number = 0;
  for (const trace::Symbol* symbol : symbols_) {
    for (size_t frame = 0; frame < symbol->functions.size(); frame++) {
      const std::string place = place_of(*symbol, frame);
      fmt::format_to(std::back_inserter(out), "\n    #{:<2} {}{}{}{}", number++,
                     function_text(symbol->functions[frame]),
                     frame + 1 < symbol->functions.size() ? " (inlined)" : "", place.empty() ? "" : " at ",
                     escape_for_terminal(place));
    }
  }
  if (is_cut_ || number == 0) out += "\n    ...";
}

void Frames::write_names(JsonWriter& json) const {
  json.list(symbols_, [&](const trace::Symbol* symbol) {
    for (const std::string& function : symbol->functions) json.value(function);
  });
}

void Frames::write_locations(JsonWriter& json) const {
  json.key("locations").list(symbols_, [&](const trace::Symbol* symbol) {
    for (size_t frame = 0; frame < symbol->functions.size(); frame++) {
      const trace::SourceLine* line = line_of(*symbol, frame);
      const bool has_line = line != nullptr && line->line != 0;
      json.open_object();
      json.key("module").text_or_null(symbol->module);
      symbol->file_address.value != 0 ? json.key("offset").value(symbol->file_address.value)
                                      : json.key("offset").null();
      has_line ? json.key("file").value(line->file) : json.key("file").null();
      has_line ? json.key("line").value(line->line) : json.key("line").null();
      json.close_object();
    }
  });
}

}  // namespace weft::outputs
