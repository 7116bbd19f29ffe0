// From a source file and a line to its sites.
#pragma once

#include <map>
#include <string>

#include "sites/code_cache.h"
#include "symbols/line_search.h"

namespace weft::sites {

class LineSearch {
 public:
  explicit LineSearch(CodeCache& cache) : cache_(cache) {}

  Result<const std::vector<symbols::Statement>*> statements_of(std::string_view file_tail);
  std::vector<symbols::CodeSite> find(std::span<const symbols::Statement> of_file, uint32_t line);

 private:
  struct Analysed {
    Holders holders;
    std::vector<std::unique_ptr<SourceRuns>> runs;
    uint32_t last_line = 0;
  };

  Analysed analyse(const SourceFunction& function, Holders holders,
                   std::span<const symbols::Statement> of_file);
  [[nodiscard]] std::vector<symbols::CodeSite> sites_of(const Runs& runs, std::string_view path,
                                                        uint32_t line) const;

  CodeCache& cache_;
  std::map<std::string, std::vector<symbols::Statement>, std::less<>> files_;
  std::map<SourceFunction, Analysed> recent_;  // those around the last line, for its neighbours
};

}  // namespace weft::sites
