// The names that a function sees beyond its own blocks and before the globals: the members of `this`, a
// lambda's captures, and the variables of the functions that it is written inside of.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "symbols/locals.h"

namespace weft::symbols {

class OuterNames {
 public:
  OuterNames(const Frame& frame, const Locals& locals, FindGlobal find_global);

  // Looks in the function's own blocks first.
  [[nodiscard]] std::optional<Variable> find_variable(std::string_view name) const;
  // The function whose class and namespaces are in scope.
  [[nodiscard]] Die outermost_function() const;

 private:
  [[nodiscard]] std::optional<Variable> member_through(const std::optional<Variable>& pointer,
                                                       std::string_view name) const;
  [[nodiscard]] std::optional<Variable> find_in_enclosing_blocks(std::string_view name) const;

  const Frame& frame_;
  const Locals& locals_;
  FindGlobal find_global_;
  std::vector<Die> enclosing_blocks_;  // innermost first
};

}  // namespace weft::symbols
