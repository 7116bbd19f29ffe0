#include "symbols/function_names.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "base/names.h"

// Otherwise libiberty declares basename() differently from glibc.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/text.h"

namespace weft::symbols {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kIdentifierCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

struct Suffix {
  std::string_view word;
  SymbolRole role;
};

constexpr std::array<Suffix, 23> kSuffixes = {
    {{"cold", SymbolRole::cold_part},
     {"warm", SymbolRole::cold_part},
     {"eh", SymbolRole::cold_part},
     {"__part", SymbolRole::cold_part},
     // Of coroutines.
     {"actor", SymbolRole::split_part},
     {"resume", SymbolRole::split_part},
     {"destroy", SymbolRole::split_part},
     {"cleanup", SymbolRole::split_part},
     // Of parallel loops, and of functions with a copy for each processor.
     {"_omp_fn", SymbolRole::split_part},
     {"_omp_cpyfn", SymbolRole::split_part},
     {"omp_outlined", SymbolRole::split_part},
     {"_loopfn", SymbolRole::split_part},
     {"resolver", SymbolRole::split_part},
     {"extracted", SymbolRole::split_part},
     {"part", SymbolRole::split_part},
     {"constprop", SymbolRole::clone},
     {"isra", SymbolRole::clone},
     {"specialized", SymbolRole::clone},
     {"argprom", SymbolRole::clone},
     {"lto_priv", SymbolRole::function},
     {"llvm", SymbolRole::function},
     {"__uniq", SymbolRole::function},
     {"localalias", SymbolRole::function}}};

// Only known words count, since Go's and Rust's own names hold dots.
std::pair<std::string_view, SymbolRole> split_suffix(std::string_view symbol) {
  SymbolRole role = SymbolRole::function;
  if (symbol.find('.') == kNone) return {symbol, role};  // far quicker than rfind
  for (size_t dot = symbol.rfind('.'); dot != kNone && dot != 0; dot = symbol.rfind('.')) {
    const std::string_view word = symbol.substr(dot + 1);
    const auto* suffix = std::ranges::find(kSuffixes, word, &Suffix::word);
    if (suffix != kSuffixes.end()) {
      role = std::max(role, suffix->role);
    } else if (word.empty() || word.find_first_not_of("0123456789") != kNone) {
      break;
    }
    symbol = symbol.substr(0, dot);
  }
  return {symbol, role};
}

// How long the `operator<<` or the like at `position` is, whose brackets are not brackets; else 0.
size_t operator_length(std::string_view name, size_t position) {
  constexpr std::string_view kKeyword = "operator";
  if (name[position] != 'o' || !name.substr(position).starts_with(kKeyword)) return 0;
  if (position != 0 && kIdentifierCharacters.find(name[position - 1]) != kNone) return 0;
  for (const std::string_view sign : {"<=>", "<<", ">>", "->", "<", ">"}) {
    if (name.substr(position + kKeyword.size()).starts_with(sign)) return kKeyword.size() + sign.size();
  }
  return 0;
}

std::string without_template_arguments(std::string_view name) {
  std::string plain;
  size_t depth = 0;
  for (size_t position = 0; position < name.size();) {
    const size_t length = std::max<size_t>(operator_length(name, position), 1);
    const std::string_view token = name.substr(position, length);
    if (token == "<" && position != 0) depth++;
    if (depth == 0) plain += token;
    if (token == ">" && depth > 0) depth--;
    position += length;
  }
  if (plain.ends_with(' ')) plain.pop_back();
  return plain;
}

// Rust's newer scheme writes a method as `<Type>::name`, and a generic function as `name::<T>`.
std::string without_rust_brackets(std::string_view name) {
  std::string plain;
  for (std::string_view part : name_components(name)) {
    const bool is_bracketed = part.starts_with('<') && part.ends_with('>');
    if (!plain.empty() && !is_bracketed) plain += "::";
    if (plain.empty() && is_bracketed && part.find(" as ") == kNone) part = part.substr(1, part.size() - 2);
    plain += part;
  }
  return plain;
}

// Mangling abbreviates these, so their constructors' symbols do not spell them out.
bool is_abbreviated(std::string_view identifier) {
  return identifier == "allocator" || identifier.starts_with("basic_");
}

std::string without_blanks(std::string text) {
  std::erase(text, ' ');
  return text;
}

}  // namespace

bool ends_with_parameters(std::string_view name) {
  const size_t close = name.rfind(')');
  if (close == kNone || (name.ends_with("operator()") && close + 1 == name.size())) return false;
  return std::ranges::all_of(split(name.substr(close + 1), " &"),
                             [](std::string_view word) { return word == "const" || word == "volatile"; });
}

SymbolRole role_of(std::string_view symbol) { return split_suffix(symbol).second; }
std::string_view without_compiler_suffix(std::string_view symbol) { return split_suffix(symbol).first; }

std::string_view without_cold_suffix(std::string_view symbol) {
  while (role_of(symbol) == SymbolRole::cold_part) symbol = symbol.substr(0, symbol.rfind('.'));
  return symbol;
}

bool is_deleting_destructor(std::string_view symbol) {
  return symbol.starts_with("_Z") && without_compiler_suffix(symbol).ends_with("D0Ev") &&
         name_components(source_name(symbol)).back().starts_with('~');
}

bool is_unified_destructor(std::string_view symbol) { return symbol.ends_with("D4Ev"); }

bool is_outer_variant(std::string_view outer, std::string_view inner) {
  if (outer.size() != inner.size() || !outer.starts_with("_Z")) return false;
  const auto place = static_cast<size_t>(std::ranges::mismatch(outer, inner).in1 - outer.begin());
  return place < outer.size() && (outer[place - 1] == 'C' || outer[place - 1] == 'D') &&
         outer[place] >= '0' && outer[place] < inner[place] && inner[place] <= '2' &&
         outer.substr(place + 1) == inner.substr(place + 1);
}

bool is_thunk(std::string_view name) { return name.find("thunk to ") != kNone; }

std::string source_name(std::string_view symbol) {
  std::string name(without_compiler_suffix(symbol));
  if (!name.starts_with("_Z") && !name.starts_with("_R")) return name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(cplus_demangle(name.c_str(), DMGL_AUTO),
                                                              &std::free);
  if (demangled == nullptr) return name;
  name = demangled.get();
  if (symbol.starts_with("_R")) name = without_rust_brackets(name);
  for (size_t tag = name.find("[abi:"); tag != kNone; tag = name.find("[abi:", tag)) {
    name.erase(tag, std::min(name.find(']', tag), name.size()) - tag + 1);
  }
  return name;
}

std::vector<std::string_view> name_components(std::string_view name) {
  std::vector<std::string_view> components;
  size_t start = 0;
  size_t depth = 0;
  for (size_t position = 0; position < name.size(); position++) {
    const char letter = name[position];
    if (const size_t length = operator_length(name, position)) {
      position += length - 1;
    } else if (letter == '<' || letter == '(') {
      depth++;
    } else if ((letter == '>' || letter == ')') && depth > 0) {
      depth--;
    } else if (letter == ':' && depth == 0 && name.substr(position).starts_with("::")) {
      components.push_back(name.substr(start, position - start));
      start = ++position + 1;
    }
  }
  components.push_back(name.substr(start));
  return components;
}

NamePattern::NamePattern(std::string_view pattern, bool literal)
    : has_wildcards_(!literal && has_wildcard(pattern)), is_anchored_(pattern.starts_with("::")) {
  pattern_ = pattern.substr(is_anchored_ ? 2 : 0);
  if (ends_with_parameters(pattern_)) {
    signature_ = without_blanks(pattern_);
    has_wildcards_ = false;
    // The function's own name is the last word before its template arguments and its parameters.
    const std::string bare = without_template_arguments(name_components(pattern_).back());
    const std::vector<std::string_view> words =
        split(std::string_view(bare).substr(0, bare.find_first_of("([")), " *&~");
    if (!words.empty() && bare.find("operator") == kNone && !is_abbreviated(words.back()))
      identifier_ = words.back();
    return;
  }
  const std::vector<std::string_view> components = name_components(pattern_);
  component_count_ = components.size();
  std::string_view last = components.back();
  if (last.starts_with('~')) last.remove_prefix(1);
  last = last.substr(0, last.find_first_not_of(kIdentifierCharacters));
  if (!has_wildcards_ && last != "operator" && !is_abbreviated(last)) identifier_ = last;
}

bool NamePattern::may_match(std::string_view raw_name) const { return raw_name.find(identifier_) != kNone; }

// The result type of a template may be left out.
bool NamePattern::is_signature_of(std::string_view symbol) const {
  const std::string name(without_compiler_suffix(symbol));
  constexpr int kWhole = DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI;
  return has_signature() &&
         std::ranges::any_of(std::array{kWhole | DMGL_VERBOSE, kWhole, kWhole | DMGL_RET_DROP},
                             [&](int options) {
                               const std::unique_ptr<char, decltype(&std::free)> demangled(
                                   cplus_demangle(name.c_str(), options), &std::free);
                               return demangled != nullptr && without_blanks(demangled.get()) == signature_;
                             });
}

bool NamePattern::matches(std::string_view name) const {
  return matches_whole_or_tail(name) ||
         (name.find('<') != kNone && matches_whole_or_tail(without_template_arguments(name)));
}

bool NamePattern::matches_whole(std::string_view name) const {
  return has_wildcards_ ? wildcard_matches(pattern_, name) : pattern_ == name;
}

bool NamePattern::matches_whole_or_tail(std::string_view name) const {
  if (matches_whole(name)) return true;
  // A thunk jumps to the function that it is named after.
  if (is_anchored_ || name.find("::") == kNone || is_thunk(name)) return false;
  std::vector<std::string_view> components = name_components(name);
  std::erase(components, "(anonymous namespace)");
  std::erase(components, "__cxx11");
  if (components.size() < component_count_) return false;
  std::string tail;
  for (size_t index = components.size() - component_count_; index < components.size(); index++) {
    tail.append(tail.empty() ? "" : "::").append(components[index]);
  }
  return matches_whole(tail);
}

}  // namespace weft::symbols
