// Analyses a module's real functions as they are asked for, and turns what is found in them into sites.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "sites/marker_graph.h"
#include "sites/runs.h"

namespace weft::sites {

// A real function that holds code of some source function.
struct Holder {
  Holder(patch::ModuleCode& module_code, const symbols::Unit& unit, FileAddress entry,
         FunctionCode::Dialect dialect);

  FunctionCode code;
  std::optional<MarkerGraph> markers;
};
using Holders = std::vector<std::shared_ptr<const Holder>>;

class CodeCache {
 public:
  explicit CodeCache(std::shared_ptr<patch::ModuleCode> code);

  [[nodiscard]] patch::ModuleCode& code() const { return *code_; }
  [[nodiscard]] const symbols::Module& module() const { return module_; }

  // Null if no line table covers the address.
  std::shared_ptr<const Holder> holder_at(FileAddress address);
  // Its kind is left to the caller.
  symbols::CodeSite site_of(const Run& run);

 private:
  std::shared_ptr<patch::ModuleCode> code_;
  const symbols::Module& module_;
  symbols::LineSites line_sites_;
  std::map<const symbols::Unit*, FunctionCode::Dialect> dialects_;
  std::map<FileAddress, std::weak_ptr<const Holder>> holders_;
  // They are large, so only the last few outlive their use.
  std::deque<std::shared_ptr<const Holder>> recent_;
  size_t recent_instructions_ = 0;
};

// One for each dialect among the holders, which must outlive them.
std::vector<std::unique_ptr<SourceRuns>> runs_in(const SourceFunction& function, const Holders& holders);

Error explain(Doubt doubt, const symbols::CodeSite& site);

}  // namespace weft::sites
