// The input is one byte of choices, and then the location of a variable in the subject's function `fill`.
// Probes read that variable.
#include <array>

#include "lang/fake_scope.h"
#include "support/back_ends.h"
#include "support/subject.h"
#include "symbols/dwarf/expression.h"
#include "symbols/module_state.h"
#include "targets.h"

namespace weft::fuzz {
namespace {

struct VariableUse {
  const char* typed_like;  // a variable of the subject
  const char* probe;
};

constexpr std::array<VariableUse, 8> kVariableUses = {{
    {"n", "f if v > 3 { collect v; sum v by v }"},
    {"s", "f { collect v, *v, v == \"a\" }"},
    {"price", "f { collect v * 2, v }"},
    {"pair", "f { collect v, v.second, v.label }"},
    {"book", "f { collect v, v.bits.wide, v.grid[v.id][1], v.symbol, v.base_value }"},
    {"huge", "f:return { collect v }"},
    {"byte", "f { collect &v }"},
    {"title", "f { collect v; count by v }"},
}};
constexpr uint8_t kAtFunctionEntry = 8;

void read_variable(const symbols::Variable& variable, const char* text, const symbols::CodeSite& site) {
  testing::FakeScope scope;
  scope.parameter_list = {variable};
  const lang::Probe probe = must(lang::parse_probe(text));
  const trace::Scene scene;
  const lang::SiteContext place{&scope, &site, RuntimeAddress(site.address.value), nullptr, &scene, &scope};
  const Result<lang::CompiledProbe> compiled =
      must(lang::Compiler::create({probe}, 8, 1)).compile(1, {&place, 1});
  if (!compiled) return check_error(compiled.error());
  run_back_ends(compiled->sites.at(0), probe.location.at_return);
}

}  // namespace

void dwarf_expression(ByteView input) {
  if (input.empty()) return;
  static const symbols::CodeSite kEntry = subject().module->find_functions("fill").at(0);
  static const symbols::CodeSite kInside = subject().module->find_functions("helper").at(0);
  static const auto kScope = symbols::scope_at(subject(), kEntry, {&subject(), 1});
  const VariableUse& use = kVariableUses[input[0] % kVariableUses.size()];
  const bool is_entry = (input[0] & kAtFunctionEntry) != 0;
  const symbols::CodeSite& site = is_entry ? kEntry : kInside;

  const trace::TypeRef type = kScope->find_variable(use.typed_like).value().type;
  const symbols::Module::State& module = subject().module->state();
  const symbols::Frame frame{
      subject(), {&subject(), 1}, {site.address, 0, is_entry}, module.function_at(site.address)};
  const symbols::Pieces pieces =
      symbols::evaluate({input.subspan(1), module.debug()->unit_at(site.address)}, frame, 8 * type->size)
          .pieces;

  uint64_t bits = 0;
  for (const symbols::Piece& piece : pieces) bits += piece.bit_size;
  require(bits == 8 * type->size, "the pieces cover the value");
  read_variable({"v", type, pieces}, use.probe, site);
}

}  // namespace weft::fuzz
