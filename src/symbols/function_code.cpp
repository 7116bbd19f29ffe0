#include "symbols/function_code.h"

#include <algorithm>
#include <set>

#include "symbols/function_names.h"
#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

class CodeSearch {
 public:
  CodeSearch(const Module& module, std::string_view name) : module_(module), pattern_(name, true) {
    for (const Symbol& symbol : module.state().symbols().all()) {
      const bool is_wanted = symbol.name == name ||
                             (pattern_.may_match(symbol.name) && pattern_.matches(source_name(symbol.name)));
      if (symbol.is_function() && is_wanted) add_symbol(symbol);
    }
    if (DebugInformation* debug = module.state().debug()) {
      for (const Unit* unit : debug->units()) {
        for (const Function& function : unit->functions()) add_blocks(*debug, function);
      }
    }
  }

  [[nodiscard]] bool has_found() const { return has_found_; }

  [[nodiscard]] const std::set<FileRange>& whole_code() const { return candidates_; }

  // The name is the same from one edge to the next.
  [[nodiscard]] std::vector<FileRange> code() const {
    std::vector<FileRange> pieces;
    for (const FileRange range : candidates_) {
      for (auto edge = edges_.find(range.begin); *edge != range.end; ++edge) {
        if (is_named(*edge)) pieces.push_back({*edge, *std::next(edge)});
      }
    }
    return pieces;
  }

 private:
  void add_symbol(const Symbol& symbol) {
    has_found_ = true;
    if (symbol.kind == Symbol::Kind::ifunc) return;
    for (const FileRange range : module_.function_ranges(symbol.address)) {
      add_candidate(range);
      units_.insert(range.begin);
    }
  }

  void add_blocks(DebugInformation& debug, const Function& function) {
    for (const Block& block : function.blocks()) {
      if (!block.is_function) continue;
      if (!pattern_.may_match(block.die.name()) || !pattern_.matches(debug.function_name(block.die)))
        continue;
      has_found_ = true;
      for (const FileRange range : block.die.ranges()) add_candidate(range);
    }
  }

  void add_candidate(FileRange range) {
    if (range.begin >= range.end || !module_.state().file().is_code(range.begin)) return;
    candidates_.insert(range);
    edges_.insert({range.begin, range.end});
    const Function* function = module_.state().function_at(range.begin);
    if (function == nullptr || !divided_.insert(function).second) return;
    for (const Block& block : function->blocks()) {
      for (const FileRange inner : block.die.ranges()) edges_.insert({inner.begin, inner.end});
    }
  }

  // A real function also goes by the aliases of the name that is shown.
  [[nodiscard]] bool is_named(FileAddress address) const {
    const std::vector<std::string> names = module_.functions_at(address);
    const CodeUnit* unit = names.size() == 1 ? module_.code_unit_at(address) : nullptr;
    return (unit != nullptr && units_.contains(unit->range.begin)) ||
           (!names.empty() && pattern_.matches(names.front()));
  }

  const Module& module_;
  NamePattern pattern_;
  bool has_found_ = false;
  std::set<FileRange> candidates_;
  std::set<FileAddress> units_;  // where the code of the matching symbols starts
  std::set<FileAddress> edges_;
  std::set<const Function*> divided_;
};

std::vector<RuntimeRange> joined(std::vector<RuntimeRange> pieces) {
  std::ranges::sort(pieces);
  std::vector<RuntimeRange> ranges;
  for (const RuntimeRange piece : pieces) {
    if (ranges.empty() || ranges.back().end < piece.begin) ranges.push_back(piece);
    ranges.back().end = std::max(ranges.back().end, piece.end);
  }
  return ranges;
}

}  // namespace

std::optional<std::vector<RuntimeRange>> code_of_function(std::span<const Image> images,
                                                          std::string_view name, Inlinees inlinees) {
  std::vector<RuntimeRange> pieces;
  bool has_found = false;
  for (const Image& image : images) {
    const CodeSearch search(*image.module, name);
    has_found |= search.has_found();
    const std::vector<FileRange> code =
        inlinees == Inlinees::included ? std::vector(search.whole_code().begin(), search.whole_code().end())
                                       : search.code();
    for (const FileRange piece : code) pieces.push_back(image.bias.to_runtime(piece));
  }
  return has_found ? std::optional(joined(std::move(pieces))) : std::nullopt;
}

}  // namespace weft::symbols
