#include "symbols/foreign_arguments.h"

#include "symbols/dwarf/type_reader.h"

namespace weft::symbols {
namespace {

constexpr unsigned kFloatArguments = 8;

enum class Storage : uint8_t { value, address, unknown };

// What the prologue keeps for the parameter, which is what it was given.
Storage storage_of(const Die& parameter) {
  auto attribute = parameter.own_attribute(DW_AT_location);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (!attribute || dwarf_getlocation(&*attribute, &operations, &count) != 0) return Storage::unknown;
  if (count == 1 && !parameter.flag(DW_AT_variable_parameter)) return Storage::value;
  return count == 2 && operations[1].atom == DW_OP_deref ? Storage::address : Storage::unknown;
}

bool fits_a_register(const trace::Type& type) {
  return type.kind >= trace::TypeKind::boolean && type.kind <= trace::TypeKind::reference && type.size <= 8;
}

}  // namespace

// Under link-time optimisation, only the origin's unit has the source's language.
bool has_foreign_convention(DebugInformation& debug, const Die& function) {
  const uint64_t language = debug.unit_of(function.origin().unit()).language();
  return language != 0 && !is_c_family(language) && language != DW_LANG_Rust && language != DW_LANG_Go;
}

std::vector<Pieces> foreign_argument_homes(DebugInformation& debug, const Die& function,
                                           const std::vector<Die>& parameters) {
  // Any other result may take a hidden argument.
  bool is_known = !function.type() || (fits_a_register(*debug.types().read(function.type())) &&
                                       function.type().peeled().tag() != DW_TAG_pointer_type);
  size_t integers = 0;
  unsigned floats = 0;
  std::vector<Pieces> homes;
  for (const Die& parameter : parameters) {
    const trace::TypeRef type = debug.types().read(parameter.type());
    const Storage storage = storage_of(parameter);
    const bool is_float = storage == Storage::value && type->kind == trace::TypeKind::floating;
    is_known &= storage == Storage::address || (storage == Storage::value && fits_a_register(*type));
    is_known &= is_float ? floats < kFloatArguments : integers < kArgumentRegisters.size();
    const TermRef passed = !is_known  ? nullptr
                           : is_float ? terms::leaf(Term::Kind::vector_low, floats++)
                                      : terms::general_register(kArgumentRegisters[integers++]);
    homes.push_back(is_known && storage == Storage::address ? in_memory(passed, type->size * 8)
                                                            : in_value(passed, type->size * 8));
  }
  return homes;
}

}  // namespace weft::symbols
