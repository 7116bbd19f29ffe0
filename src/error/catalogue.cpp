#include "error/catalogue.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace weft {
namespace {

constexpr CatalogueEntry kEntries[] = {
#include "error/catalogue/cli.inc"
#include "error/catalogue/codegen.inc"
#include "error/catalogue/export.inc"
#include "error/catalogue/gdb.inc"
#include "error/catalogue/kernel.inc"
#include "error/catalogue/kernel_probes.inc"
#include "error/catalogue/lang.inc"
#include "error/catalogue/patch.inc"
#include "error/catalogue/process.inc"
#include "error/catalogue/recording.inc"
#include "error/catalogue/symbols.inc"
#include "error/catalogue/syscalls.inc"
#include "error/catalogue/system.inc"
#include "error/catalogue/trace.inc"
#include "error/catalogue/tracepoints.inc"
};

struct FieldWords {
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(const std::vector<std::string>& list) const {
    return fmt::format("{}", fmt::join(list, ", "));
  }
  std::string operator()(Errno cause) const { return std::strerror(cause.number); }
  std::string operator()(Hex number) const { return fmt::format("{:#x}", number.value); }
  std::string operator()(const Excerpt& excerpt) const {
    return excerpt.text.substr(std::min<size_t>(excerpt.offset, excerpt.text.size()), excerpt.length);
  }
};

// Braces around anything but a field's name stand for themselves, so that words can show probe syntax.
size_t placeholder_length(std::string_view text) {
  if (!text.starts_with('{')) return 0;
  const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", 1);
  return end != std::string_view::npos && end > 1 && text[end] == '}' ? end + 1 : 0;
}

std::optional<std::string> fill(std::string_view sentence, const Error& failure, bool required) {
  std::string filled;
  while (!sentence.empty()) {
    const size_t length = placeholder_length(sentence);
    if (length == 0) {
      filled += sentence.front();
      sentence.remove_prefix(1);
      continue;
    }
    const ErrorField::Value* value = failure.find(sentence.substr(1, length - 2));
    const std::string words = value != nullptr ? std::visit(FieldWords{}, *value) : "";
    if (words.empty() && !required) return std::nullopt;
    filled += words;
    sentence.remove_prefix(length);
  }
  return filled;
}

}  // namespace

std::span<const CatalogueEntry> catalogue() { return kEntries; }

const CatalogueEntry* find_in_catalogue(std::string_view name) {
  const auto* found = std::ranges::find(kEntries, name, &CatalogueEntry::name);
  return found == std::end(kEntries) ? nullptr : found;
}

std::string message_of(const Error& failure) {
  const CatalogueEntry* entry = find_in_catalogue(failure.name);
  if (entry == nullptr) return failure.name;
  std::string message;
  for (std::string_view rest = entry->words; !rest.empty();) {
    const std::string_view sentence = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), sentence.size() + 1));
    if (const auto filled = fill(sentence, failure, message.empty())) {
      message += (message.empty() ? "" : " ") + *filled;
    }
  }
  return message;
}

}  // namespace weft
