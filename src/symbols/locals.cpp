#include "symbols/locals.h"

#include <algorithm>
#include <unordered_set>

#include "symbols/calling_convention.h"
#include "symbols/module_state.h"
#include "symbols/scope.h"
#include "symbols/variables.h"

namespace weft::symbols {
namespace {

bool is_parameter(const Die& die) { return die.tag() == DW_TAG_formal_parameter; }

// Not an `extern` declaration.
bool is_local_variable(const Die& die) {
  return die.tag() == DW_TAG_variable && !die.origin().is_declaration();
}

}  // namespace

const std::vector<Die>& Locals::declarations() const {
  return declarations_.get([&] {
    std::vector<Die> all;
    for (BlockIndex block = block_;; block = function_.blocks()[block].parent) {
      const std::vector<Die> own = declarations_in(function_.blocks()[block].die);
      all.insert(all.end(), own.begin(), own.end());
      if (function_.blocks()[block].is_function) return all;
    }
  });
}

std::vector<Die> Locals::parameter_dies() const {
  std::vector<Die> parameters;
  std::ranges::copy_if(declarations(), std::back_inserter(parameters), is_parameter);
  return parameters;
}

// Clang marks where the prologue ends; with GCC, that is the function's second statement.
bool Locals::is_in_prologue() const {
  const FileRange code = function_.ranges().front();
  if (frame_.position.is_function_entry) return true;
  if (!code.contains(frame_.position.address)) return false;
  const auto rows = frame_.module().debug()->unit_of(function_.die().unit()).lines().rows_in(code);
  auto end = std::ranges::find_if(rows, [](const LineRow& row) { return row.ends_prologue; });
  if (end == rows.end()) {
    end = std::ranges::find_if(rows, [&](const LineRow& row) {
      return row.is_statement && (row.address > code.begin || row.view > 0);
    });
  }
  return end != rows.end() && frame_.position.address < end->address;
}

Pieces Locals::as_passed(const Die& parameter, uint64_t bit_size) const {
  if (!follows_abi_) return optimised_out(bit_size);
  const std::vector<Die> parameters = parameter_dies();
  const std::vector<Pieces>& homes =
      argument_homes_.get([&] { return argument_homes(*frame_.module().debug(), function(), parameters); });
  Pieces pieces = homes[static_cast<size_t>(std::ranges::find(parameters, parameter) - parameters.begin())];
  for (Piece& piece : pieces) {
    if (piece.term == nullptr || frame_.position.is_function_entry) continue;
    piece.term = terms::unary(Term::Kind::at_entry, piece.term);
  }
  return pieces;
}

Variable Locals::describe(const Die& die) const {
  auto [variable, needs_prologue, has_one_home] = describe_variable(frame_, die);
  const uint64_t bits = variable.type->size * 8;
  const bool is_passed = is_parameter(die) && function_.function_around(block_) == kOutermostBlock;
  // Clang's callers may pass nothing for a parameter that has no location anywhere.
  const bool abi_knows =
      is_passed && follows_abi_ && frame_.position.is_function_entry && die.has_own(DW_AT_location);
  if (abi_knows && needs_prologue && variable.pieces.size() == 1 &&
      variable.pieces[0].kind == Piece::Kind::memory) {
    variable.declared_address = variable.pieces[0].term;
  }
  if (abi_knows && (needs_prologue || availability_of(variable) != Availability::whole)) {
    variable.pieces = as_passed(die, bits);
  } else if (needs_prologue && has_one_home && is_in_prologue()) {
    variable.pieces = is_passed ? as_passed(die, bits) : optimised_out(bits);
  }
  return std::move(variable);
}

std::vector<Variable> Locals::parameters() const {
  std::vector<Variable> parameters;
  for (const Die& die : parameter_dies()) {
    parameters.push_back(describe(die));
    if (die.name().empty()) parameters.back().name = "$arg" + std::to_string(parameters.size() - 1);
  }
  return parameters;
}

std::vector<Variable> Locals::variables() const {
  std::vector<Variable> variables;
  std::unordered_set<std::string_view> seen;
  for (const Die& die : declarations()) {
    if (!is_local_variable(die) || die.name().empty()) continue;
    // Such as __func__. A lambda's captures are made up by the compiler too, but have the source's names.
    if (die.flag(DW_AT_artificial) && die.name().starts_with("__")) continue;
    if (seen.insert(die.name()).second) variables.push_back(describe(die));
  }
  return variables;
}

std::optional<Variable> Locals::find_variable(std::string_view name) const {
  for (const Die& die : declarations()) {
    if ((is_parameter(die) || is_local_variable(die)) && die.name() == name) return describe(die);
    if (die.tag() != DW_TAG_enumeration_type) continue;
    for (const Die& enumerator : die.children()) {
      if (enumerator.name() == name) return describe_enumerator(*frame_.module().debug(), enumerator, die);
    }
  }
  const auto self = name != "this" ? find_variable("this") : std::nullopt;
  return self ? member_through(*self, name) : std::nullopt;
}

}  // namespace weft::symbols
