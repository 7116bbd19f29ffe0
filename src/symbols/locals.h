// The parameters and the local variables at one place in a function with debug information.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "symbols/frame.h"
#include "symbols/lazy.h"
#include "symbols/variables.h"

namespace weft::symbols {

// By its qualified name.
using FindGlobal = std::function<std::optional<Variable>(std::string_view)>;

class Locals {
 public:
  // `follows_abi` is about the real function. `line` is 0 unless the site was chosen for a line.
  Locals(const Frame& frame, BlockIndex block, bool follows_abi, uint32_t line = 0)
      : frame_(frame), function_(*frame.function), block_(block), follows_abi_(follows_abi), line_(line) {}

  // The innermost function, which may be an inlined copy.
  [[nodiscard]] const Die& function() const {
    return function_.blocks()[function_.function_around(block_)].die;
  }
  [[nodiscard]] std::vector<Variable> parameters() const;
  // Innermost first, without those that an inner one hides.
  [[nodiscard]] std::vector<Variable> variables() const;
  // Also enumerators, and the globals that a `using` declaration brings in.
  [[nodiscard]] std::optional<Variable> find_variable(std::string_view name,
                                                      const FindGlobal& find_global) const;
  // Whatever the blocks declare, innermost first. Variables that the line has yet to reach come last.
  [[nodiscard]] const std::vector<Die>& declarations() const;

 private:
  [[nodiscard]] std::vector<Die> parameter_dies() const;
  [[nodiscard]] bool is_declared_later(const Die& die) const;
  [[nodiscard]] Variable describe(const Die& die) const;
  [[nodiscard]] Pieces as_passed(const Die& parameter, uint64_t bit_size) const;
  [[nodiscard]] bool is_surely_passed(const Die& parameter) const;
  [[nodiscard]] std::optional<FileAddress> end_of_prologue() const;
  [[nodiscard]] bool is_in_prologue() const;
  [[nodiscard]] const Unit& unit() const;

  const Frame& frame_;
  const Function& function_;
  BlockIndex block_;
  bool follows_abi_;
  uint32_t line_;
  Lazy<std::vector<Die>> declarations_;
  Lazy<std::vector<Pieces>> argument_homes_;
};

}  // namespace weft::symbols
