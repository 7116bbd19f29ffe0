#include "symbols/locals.h"

#include <algorithm>
#include <unordered_set>

#include "symbols/calling_convention.h"
#include "symbols/dynamic_arrays.h"
#include "symbols/foreign_arguments.h"
#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

bool is_parameter(const Die& die) { return die.tag() == DW_TAG_formal_parameter; }

// Not an `extern` declaration.
bool is_local_variable(const Die& die) {
  return (die.tag() == DW_TAG_variable || die.tag() == DW_TAG_constant) && !die.origin().is_declaration();
}

bool is_missing(const Piece& piece) {
  return piece.kind == Piece::Kind::optimised_out || piece.kind == Piece::Kind::unsupported;
}

}  // namespace

const std::vector<Die>& Locals::declarations() const {
  return declarations_.get([&] {
    std::vector<Die> all;
    for (BlockIndex block = block_;; block = function_.blocks()[block].parent) {
      const std::vector<Die> own = declarations_in(function_.blocks()[block].die);
      all.insert(all.end(), own.begin(), own.end());
      if (function_.blocks()[block].is_function) break;
    }
    std::ranges::stable_partition(all, [&](const Die& die) { return !is_declared_later(die); });
    return all;
  });
}

// In C a variable's scope starts at its declaration, but DWARF gives it the whole block.
bool Locals::is_declared_later(const Die& die) const {
  if (line_ == 0 || die.tag() != DW_TAG_variable || die.number(DW_AT_decl_line).value_or(0) <= line_)
    return false;
  DebugInformation& debug = *frame_.module().debug();
  return !die.flag(DW_AT_artificial) && is_c_family(debug.unit_of(die.origin().unit()).language()) &&
         debug.declared_at(die).base_name() == debug.declared_at(function()).base_name();
}

std::vector<Die> Locals::parameter_dies() const {
  std::vector<Die> parameters;
  std::ranges::copy_if(declarations(), std::back_inserter(parameters), is_parameter);
  return parameters;
}

// Clang marks it; with GCC, it is the function's second statement.
std::optional<FileAddress> Locals::end_of_prologue() const {
  const FileRange code = function_.ranges().front();
  const auto rows = unit().lines().rows_in(code);
  auto end = std::ranges::find_if(rows, [](const LineRow& row) { return row.ends_prologue; });
  if (end == rows.end()) {
    end = std::ranges::find_if(rows, [&](const LineRow& row) {
      return row.is_statement && (row.address > code.begin || row.view > 0);
    });
  }
  return end != rows.end() ? std::optional(end->address) : std::nullopt;
}

bool Locals::is_in_prologue() const {
  if (frame_.position.is_function_entry) return true;
  if (!function_.ranges().front().contains(frame_.position.address)) return false;
  const std::optional<FileAddress> end = end_of_prologue();
  return end && frame_.position.address < *end;
}

// Clang's callers pass nothing for a parameter, or a part of one, that the function never reads. It does read
// one that is in a register or in memory before any statement has run.
bool Locals::is_surely_passed(const Die& parameter) const {
  if (unit().is_from_gcc()) return true;
  const std::optional<FileAddress> end = end_of_prologue();
  if (!end) return false;
  const Frame after_prologue{frame_.image, frame_.process, {.address = *end}, frame_.function};
  return std::ranges::all_of(
      describe_variable(after_prologue, parameter).variable.pieces, [](const Piece& piece) {
        return piece.kind == Piece::Kind::memory ||
               (piece.term != nullptr &&
                (piece.term->kind == Term::Kind::reg || piece.term->kind == Term::Kind::vector_low));
      });
}

const Unit& Locals::unit() const { return frame_.module().debug()->unit_of(function_.die().unit()); }

Pieces Locals::as_passed(const Die& parameter, uint64_t bit_size) const {
  if (!follows_abi_) return optimised_out(bit_size);
  const std::vector<Die> parameters = parameter_dies();
  const std::vector<Pieces>& homes = argument_homes_.get([&] {
    DebugInformation& debug = *frame_.module().debug();
    return has_foreign_convention(debug, function()) ? foreign_argument_homes(debug, function(), parameters)
                                                     : argument_homes(debug, function(), parameters);
  });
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
  const CodePosition& position = frame_.position;
  if (position.is_inferred) {
    variable.pieces = optimised_out(bits);
    return std::move(variable);
  }
  const bool is_passed = is_parameter(die) && function_.function_around(block_) == kOutermostBlock;
  const bool abi_holds = is_passed && follows_abi_ && position.is_function_entry;
  if (abi_holds && needs_prologue && variable.pieces.size() == 1 &&
      variable.pieces[0].kind == Piece::Kind::memory) {
    variable.declared_address = variable.pieces[0].term;
  }
  const bool has_gaps = std::ranges::any_of(variable.pieces, is_missing);
  // At a later view, a statement may have changed the parameter.
  const bool fills_gaps = has_gaps && abi_holds && position.view.value_or(0) == 0 && is_surely_passed(die);
  // Under another convention, the prologue stores it where the ABI has the arguments that a caller pushes.
  needs_prologue |= abi_holds && has_one_home && !has_gaps &&
                    std::ranges::count(variable.pieces, Piece::Kind::memory, &Piece::kind) == 1 &&
                    std::ranges::any_of(as_passed(parameter_dies().front(), bits), is_missing);
  const bool is_not_stored_yet = needs_prologue && (abi_holds || (has_one_home && is_in_prologue()));
  if (fills_gaps || is_not_stored_yet)
    variable.pieces = is_passed && (fills_gaps || !has_gaps) ? as_passed(die, bits) : optimised_out(bits);
  // Its place on the stack holds whatever was there before.
  if (needs_prologue && has_one_home && is_declared_later(die)) variable.pieces = optimised_out(bits);
  resolve_dynamic_array(variable, die, frame_, [&] { return is_in_prologue(); });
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

std::optional<Variable> Locals::find_variable(std::string_view name, const FindGlobal& find_global) const {
  for (const Die& die : declarations()) {
    if ((is_parameter(die) || is_local_variable(die)) && die.name() == name) return describe(die);
    if (const Die used = die.tag() == DW_TAG_imported_declaration ? die.reference(DW_AT_import) : Die();
        used && (die.name().empty() ? used.name() : die.name()) == name) {
      return find_global("::" + frame_.module().debug()->qualified_name(used));
    }
    if (die.tag() != DW_TAG_enumeration_type || die.flag(DW_AT_enum_class)) continue;
    for (const Die& enumerator : die.children()) {
      if (enumerator.name() == name) return describe_enumerator(*frame_.module().debug(), enumerator, die);
    }
  }
  return std::nullopt;
}

}  // namespace weft::symbols
