// Says which function and block a row of the line table belongs to.
#pragma once

#include <unordered_map>
#include <vector>

#include "symbols/module_state.h"

namespace weft::symbols {

// GCC gives a statement the address of the next instruction, which may be part of a function that the
// statement calls, or of its caller. So the innermost block at the address need not be the statement's.
class LineSites {
 public:
  explicit LineSites(Module::State& module) : module_(module) {}

  CodeSite site_of(const LineTable& table, const LineRow& row);
  [[nodiscard]] std::string name_of(const Function& function, BlockIndex copy) const;

 private:
  struct Instance {
    BlockIndex block = kOutermostBlock;
    SourcePosition declared;
    InlinedEntry entry;
    bool is_closure = false;  // the lines after it are not its own
  };

  const std::vector<Instance>& instances_in(const Function& function);
  BlockIndex block_of(const Function& function, std::string_view file_name, const LineRow& row);

  Module::State& module_;
  std::unordered_map<const Function*, std::vector<Instance>> instances_;
};

}  // namespace weft::symbols
