#include "capture/selection.h"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/names.h"
#include "capture/open_files.h"

namespace weft::capture {
namespace {

constexpr std::pair<std::string_view, uint8_t> kClasses[] = {{"file", syscalls::kFile},
                                                             {"network", syscalls::kNetwork},
                                                             {"process", syscalls::kProcess},
                                                             {"memory", syscalls::kMemory},
                                                             {"signal", syscalls::kSignal}};

uint8_t class_called(std::string_view name) {
  if (name.starts_with('%')) name.remove_prefix(1);
  for (const auto& [class_name, bit] : kClasses) {
    if (class_name == name) return bit;
  }
  return 0;
}

Result<std::vector<std::string>> words_of(const std::vector<std::string>& lists) {
  std::vector<std::string> words;
  for (std::string list : lists) {
    std::ranges::transform(list, list.begin(),
                           [](unsigned char it) { return it == ',' ? ' ' : std::tolower(it); });
    // As strace has it.
    std::istringstream stream(list.starts_with("trace=") ? list.substr(list.find('=') + 1) : list);
    const size_t count = words.size();
    for (std::string word; stream >> word;) words.push_back(word);
    if (words.size() == count) return error("syscalls.empty_filter");
  }
  return words;
}

}  // namespace

Result<void> Selection::mark(const std::string& word, bool wanted) {
  const uint8_t class_bit = class_called(word);
  bool has_matched = false;
  for (const syscalls::Signature& signature : syscalls::all_signatures()) {
    if ((signature.classes & class_bit) == 0 && !wildcard_matches(word, signature.name)) continue;
    wanted_[signature.number] = wanted;
    has_matched = true;
  }
  if (has_matched) return {};
  NearestNames nearest(word);
  for (const syscalls::Signature& signature : syscalls::all_signatures()) nearest.consider(signature.name);
  for (const auto& [name, bit] : kClasses) nearest.consider(name);
  return error("syscalls.no_such_call", {{"call", word}, {"nearest", nearest.names()}});
}

// Files are named as they were opened, so a path is looked for as typed, made absolute, and resolved.
Result<void> Selection::add_path(const std::string& path) {
  if (path.empty()) return error("syscalls.empty_filter");
  std::error_code failure;
  paths_.push_back(path);
  paths_.push_back(joined_path(std::filesystem::current_path(failure).native(), path));
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(paths_.back(), failure);
  if (!failure) paths_.push_back(resolved);
  return {};
}

Result<Selection> Selection::parse(const syscalls::Filters& filters) {
  Selection selection;
  const bool wants_all = filters.calls.empty() && filters.classes.empty();
  selection.wanted_.assign(syscalls::all_signatures().back().number + 1, wants_all);
  selection.wants_unknown_ = wants_all && filters.paths.empty();
  selection.failed_only_ = filters.failed_only;
  for (const std::string& word : WEFT_TRY(words_of(filters.classes))) {
    if (class_called(word) == 0) return error("syscalls.no_such_class", {{"class", word}});
    WEFT_TRY(selection.mark(word, true));
  }
  for (const std::string& word : WEFT_TRY(words_of(filters.calls))) WEFT_TRY(selection.mark(word, true));
  for (const std::string& word : WEFT_TRY(words_of(filters.skipped))) WEFT_TRY(selection.mark(word, false));
  for (const std::string& path : filters.paths) WEFT_TRY(selection.add_path(path));

  bool wants_any = false;
  for (const syscalls::Signature& signature : syscalls::all_signatures()) {
    if (selection.has_paths() && !signature.names_files()) selection.wanted_[signature.number] = false;
    wants_any |= selection.wants(&signature);
  }
  if (!wants_any) return error("syscalls.nothing_selected");
  return selection;
}

bool Selection::wants_path(std::string_view path) const {
  return std::ranges::any_of(paths_, [&](const std::string& wanted) {
    const bool is_inside = path.starts_with(wanted) && (path.size() == wanted.size() ||
                                                        path[wanted.size()] == '/' || wanted.ends_with('/'));
    return is_inside || (has_wildcard(wanted) && wildcard_matches(wanted, path));
  });
}

}  // namespace weft::capture
