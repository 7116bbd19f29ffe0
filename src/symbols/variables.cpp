#include "symbols/variables.h"

#include "symbols/dwarf/attributes.h"
#include "symbols/dwarf/expression.h"
#include "symbols/dwarf/type_reader.h"
#include "symbols/module_state.h"

namespace weft::symbols {
namespace {

constexpr uint64_t kLargestConstant = 1 << 20;
constexpr unsigned kDeepestTarget = 4;

Pieces literal(ByteView given, const trace::Type& type, uint8_t filler) {
  if (type.size > kLargestConstant) return unsupported(type.size * 8);
  Bytes bytes(given.begin(), given.end());
  bytes.resize(type.size, filler);
  return {{Piece::Kind::literal, type.size * 8, nullptr, std::move(bytes)}};
}

Pieces constant_pieces(const Die& die, const trace::Type& type) {
  auto attribute = die.attribute(DW_AT_const_value);
  Dwarf_Block block;
  if (!attribute) return optimised_out(type.size * 8);
  if (dwarf_formblock(&*attribute, &block) == 0) {
    // Only an array ends in zeros that may be left out, and only an x87 number in padding.
    const bool is_whole = block.length >= type.size || type.kind == trace::TypeKind::array ||
                          (type.kind == trace::TypeKind::floating && block.length >= 10);
    return is_whole ? literal({block.data, block.length}, type, 0) : unsupported(type.size * 8);
  }
  if (const auto number = die.number(DW_AT_const_value)) {
    if (type.size <= 8) return in_value(terms::constant(*number), type.size * 8);
    const bool is_negative =
        (attribute->form == DW_FORM_sdata || attribute->form == DW_FORM_implicit_const) &&
        static_cast<int64_t>(*number) < 0;
    return literal(bytes_of(*number), type, is_negative ? 0xff : 0);
  }
  const char* text = dwarf_formstring(&*attribute);
  if (text == nullptr || type.kind != trace::TypeKind::array) return unsupported(type.size * 8);
  return literal(as_bytes(std::string_view(text)), type, 0);
}

// A string literal that the program does not hold. It has bytes, and no type.
std::shared_ptr<const Variable> constant_target(const Die& procedure) {
  auto attribute = procedure.own_attribute(DW_AT_location);
  Dwarf_Block block;
  if (!attribute || dwarf_formblock(&*attribute, &block) != 0) return nullptr;
  ByteReader reader({block.data, block.length});
  if (reader.read<uint8_t>() != DW_OP_implicit_value) return nullptr;
  const ByteView bytes = reader.take(reader.uleb128());
  const trace::TypeRef type = trace::array_of(trace::char_type(), bytes.size());
  return std::make_shared<const Variable>(Variable{"", type, literal(bytes, *type, 0)});
}

// For a variable that it has lost track of, GCC may name the register that the variable once had, as if for
// the whole function. A register that it has tracked gets a list of ranges if anything later overwrites it: a
// call, or for a callee-saved one the epilogue. It describes calls only in functions whose variables it
// tracks.
bool is_untracked_register(const Frame& frame, const DwarfExpression& expression, bool is_callee_saved) {
  const ByteView bytes = expression.bytes;
  const bool is_register = bytes.size() == 1 ? bytes[0] >= DW_OP_reg0 && bytes[0] <= DW_OP_reg31
                                             : bytes.size() == 2 && bytes[0] == DW_OP_regx;
  if (!is_register || expression.is_from_list || frame.function == nullptr || !expression.unit->is_from_gcc())
    return false;
  for (const Block& block : frame.function->blocks()) {
    for (const Die& call : block.die.children()) {
      if (call.tag() != DW_TAG_call_site && call.tag() != DW_TAG_GNU_call_site) continue;
      if (is_callee_saved) return true;
      auto returns_to =
          call.own_attribute(call.tag() == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc);
      Dwarf_Addr address = 0;
      const bool is_tail_call = call.flag(DW_AT_call_tail_call) || call.flag(DW_AT_GNU_tail_call);
      if (!is_tail_call && returns_to && dwarf_formaddr(&*returns_to, &address) == 0 &&
          address > frame.position.address.value) {
        return true;
      }
    }
  }
  return false;
}

// A pointer that is optimised out may lead to another, but not without end.
DescribedVariable describe_at_depth(const Frame& frame, const Die& die, unsigned depth) {
  DebugInformation& debug = *frame.module().debug();
  Variable variable{std::string(die.name()), debug.types().read(die.type())};
  if (!has_only(die, {DW_AT_type, DW_AT_location, DW_AT_GNU_locviews, DW_AT_const_value})) {
    variable.pieces = unsupported(variable.type->size * 8);
    return {std::move(variable)};
  }
  if (!die.attribute(DW_AT_location)) {
    variable.pieces = constant_pieces(die, *variable.type);
    return {std::move(variable)};
  }
  const auto describe_target = [&](const Die& target) -> std::shared_ptr<const Variable> {
    if (depth == kDeepestTarget) return nullptr;
    if (target.tag() == DW_TAG_dwarf_procedure) return constant_target(target);
    if (target.tag() != DW_TAG_variable && target.tag() != DW_TAG_formal_parameter) return nullptr;
    return std::make_shared<const Variable>(
        describe_at_depth(frame, copy_in_frame(frame, target), depth + 1).variable);
  };
  const DwarfExpression expression = expression_at(debug, die, DW_AT_location, frame.position);
  Evaluation evaluation =
      evaluate(expression, frame, variable.type->size * 8, {.describe_target = describe_target});
  const bool is_stale =
      die.tag() == DW_TAG_variable && is_untracked_register(frame, expression, evaluation.needs_prologue);
  variable.pieces = is_stale ? optimised_out(variable.type->size * 8) : std::move(evaluation.pieces);
  return {std::move(variable), evaluation.needs_prologue, !expression.is_from_list};
}

}  // namespace

DescribedVariable describe_variable(const Frame& frame, const Die& die) {
  return describe_at_depth(frame, die, 0);
}

Variable describe_enumerator(DebugInformation& debug, const Die& enumerator, const Die& enumeration) {
  const trace::TypeRef type = debug.types().read(enumeration);
  return {std::string(enumerator.name()), type, constant_pieces(enumerator, *type)};
}

Variable refused_variable(std::string_view name, Error reason) {
  return {.name = std::string(name),
          .type = trace::void_type(),
          .pieces = unsupported(0),
          .refusal = std::move(reason)};
}

Die copy_in_frame(const Frame& frame, const Die& variable) {
  if (frame.function == nullptr || variable.has_own(DW_AT_location) || variable.has_own(DW_AT_const_value))
    return variable;
  // Where inlined copies of one function lie inside each other, it cannot be told whose is meant.
  std::vector<Die> copies;
  for (BlockIndex block = frame.function->innermost_block_at(frame.position.address);;
       block = frame.function->blocks()[block].parent) {
    for (const Die& child : frame.function->blocks()[block].die.children())
      if (child.reference(DW_AT_abstract_origin) == variable) copies.push_back(child);
    if (block == kOutermostBlock) return copies.size() == 1 ? copies.front() : variable;
  }
}

}  // namespace weft::symbols
