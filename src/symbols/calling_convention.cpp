#include "symbols/calling_convention.h"

#include <algorithm>
#include <array>

#include "symbols/dwarf/type_reader.h"
#include "symbols/rust_convention.h"

namespace weft::symbols {
namespace {

using trace::Type;
using trace::TypeKind;

constexpr std::array<Register, 2> kResultRegisters = {Register::rax, Register::rdx};
constexpr unsigned kVectorArguments = 8;

// Of eight bytes. Where two meet, the later one wins, but x87 and vector make memory.
enum class Class : uint8_t { padding, vector, x87, integer, memory };

struct Passing {
  enum class Way : uint8_t { registers, one_vector, x87, memory, reference, rust_scalars, unknown };

  Way way = Way::unknown;
  uint64_t size = 0;
  uint64_t alignment = 8;
  std::array<Class, 2> classes{};
  std::vector<RustScalar> scalars;
};

bool is_scalar(const Type& type) {
  return type.kind != TypeKind::structure && type.kind != TypeKind::union_type &&
         type.kind != TypeKind::array && type.kind != TypeKind::variant;
}

// These walk a type whose parts may be shared, so they count their steps.
class Classifier {
 public:
  Classifier(DebugInformation& debug, bool is_result) : debug_(debug), is_result_(is_result) {}

  Passing classify(const Die& type_die, uint64_t language) {
    const trace::TypeRef type = debug_.types().read(type_die);
    Passing passing{.size = type->size};
    const Die peeled = type_die.peeled();
    if (language == DW_LANG_Go) return passing;
    if (language == DW_LANG_Rust && !is_scalar(*type) && type->text == Type::Text::none && type->size != 0) {
      if (std::optional<std::vector<RustScalar>> scalars = rust_scalars_of(*type)) {
        passing.way = Passing::Way::rust_scalars;
        passing.scalars = std::move(*scalars);
      } else if (is_passed_indirectly_in_rust(*type) && (is_result_ || is_only_for_rust(*type))) {
        passing.way = Passing::Way::reference;
      }
      return passing;
    }
    passing.alignment =
        std::max({alignment_of(*type), peeled.number(DW_AT_alignment).value_or(0), uint64_t{8}});
    if (is_vector_class(peeled)) {
      passing.way = type->size <= 16 ? Passing::Way::one_vector : Passing::Way::unknown;
    } else if (is_passed_by_reference(peeled)) {
      passing.way = Passing::Way::reference;
    } else if (const std::optional<Passing::Way> way = way_of_vector_holder(peeled, type->size)) {
      passing.way = *way;
    } else if (type->size > 16) {
      const bool is_complex_x87 =
          peeled.tag() == DW_TAG_base_type && peeled.name().find("128") == std::string_view::npos;
      passing.way = is_complex_x87 ? Passing::Way::x87 : Passing::Way::memory;
    } else {
      mark(*type, 0, passing.classes);
      const auto x87_halves = std::ranges::count(passing.classes, Class::x87);
      const bool is_in_memory = x87_halves == 1 || std::ranges::max(passing.classes) == Class::memory;
      passing.way = is_in_memory      ? Passing::Way::memory
                    : x87_halves == 2 ? Passing::Way::x87
                                      : Passing::Way::registers;
    }
    if (steps_ > kMostSteps || has_unsupported_part_) passing.way = Passing::Way::unknown;
    return passing;
  }

 private:
  static constexpr unsigned kMostSteps = 10000;

  // A SIMD vector, or a float that is none of C's three. Their trace::Type does not show that.
  static bool is_vector_class(const Die& peeled) {
    if (peeled.tag() != DW_TAG_base_type) return peeled.flag(DW_AT_GNU_vector);
    const uint64_t encoding = peeled.number(DW_AT_encoding).value_or(0);
    const uint64_t size = peeled.number(DW_AT_byte_size).value_or(0);
    if (encoding == DW_ATE_float)
      return size == 2 || (size == 16 && peeled.name().find("128") != std::string_view::npos);
    return encoding == DW_ATE_decimal_float || (encoding == DW_ATE_complex_float && size == 4);
  }

  struct Leaves {
    unsigned vectors = 0;
    unsigned others = 0;
    uint64_t vector_size = 0;
  };

  void count_leaves(const Die& peeled, Leaves& leaves) {
    if (++steps_ > kMostSteps) return;
    if (is_vector_class(peeled)) {
      leaves.vectors++;
      leaves.vector_size = std::max(leaves.vector_size, debug_.types().read(peeled)->size);
    } else if (peeled.tag() == DW_TAG_array_type) {
      count_leaves(peeled.type().peeled(), leaves);
    } else if (!peeled.is_aggregate()) {
      leaves.others++;
    } else {
      for (const Die& child : debug_.definition_of(peeled).children()) {
        if (is_data_member(child)) count_leaves(child.type().peeled(), leaves);
      }
    }
  }

  // Nothing if vectors inside the type make no difference. Wide ones go in a register only with AVX.
  std::optional<Passing::Way> way_of_vector_holder(const Die& peeled, uint64_t size) {
    constexpr uint64_t kWidestVector = 64;
    Leaves leaves;
    if (size <= kWidestVector) count_leaves(peeled, leaves);
    if (leaves.vectors == 0 || (size > 16 && leaves.vector_size != size)) return std::nullopt;
    const bool is_one_vector = leaves.others == 0 && leaves.vector_size == size && size <= 16;
    return is_one_vector ? Passing::Way::one_vector : Passing::Way::unknown;
  }

  static bool is_data_member(const Die& child) {
    return (child.tag() == DW_TAG_member && !child.is_declaration()) || child.tag() == DW_TAG_inheritance;
  }

  uint64_t alignment_of(const Type& type) {
    if (is_scalar(type) || ++steps_ > kMostSteps) return type.size;
    uint64_t alignment = type.element != nullptr ? alignment_of(*type.element) : 1;
    for (const trace::Member& member : type.members)
      alignment = std::max(alignment, alignment_of(*member.type));
    return alignment;
  }

  static void merge(std::array<Class, 2>& classes, uint64_t bit_offset, uint64_t bit_size, Class added) {
    for (uint64_t index = bit_offset / 64; index < 2 && index * 64 < bit_offset + bit_size; index++) {
      const auto [low, high] = std::minmax({classes[index], added});
      classes[index] = low == Class::vector && high == Class::x87 ? Class::memory : high;
    }
  }

  void mark(const Type& type, uint64_t bit_offset, std::array<Class, 2>& classes) {
    has_unsupported_part_ |= type.kind == TypeKind::unsupported;
    if (type.size == 0 || ++steps_ > kMostSteps) return;
    if (is_scalar(type)) {
      const Class own = type.kind != TypeKind::floating ? Class::integer
                        : type.size > 8                 ? Class::x87
                                                        : Class::vector;
      merge(classes, bit_offset, type.size * 8, bit_offset % (type.size * 8) != 0 ? Class::memory : own);
    }
    for (uint64_t index = 0; index < std::min<uint64_t>(type.count, 16); index++) {
      mark(*type.element, bit_offset + index * type.element->size * 8, classes);
    }
    for (const trace::Member& member : type.members) {
      if (member.bit_size != 0) {
        merge(classes, bit_offset + member.bit_offset, member.bit_size, Class::integer);
      } else {
        mark(*member.type, bit_offset + member.bit_offset, classes);
      }
    }
  }

  // A copy or move constructor, or a destructor, that the programmer wrote.
  static bool is_own_special_member(const Die& function, const Die& owner) {
    if (function.flag(DW_AT_artificial) || function.flag(DW_AT_deleted) ||
        function.number(DW_AT_defaulted) == uint64_t{DW_DEFAULTED_in_class}) {
      return false;
    }
    if (function.name().starts_with('~')) return true;
    if (function.name() != owner.name().substr(0, owner.name().find('<'))) return false;
    std::vector<Die> types;
    for (const Die& parameter : function.children()) {
      if (parameter.tag() != DW_TAG_formal_parameter || parameter.flag(DW_AT_artificial)) continue;
      types.push_back(parameter.type().peeled());
    }
    if (types.size() != 1) return false;
    const bool is_reference =
        types[0].tag() == DW_TAG_reference_type || types[0].tag() == DW_TAG_rvalue_reference_type;
    return is_reference && types[0].type().peeled().name() == owner.name();
  }

  // C++ passes a class that cannot be copied byte by byte as a hidden pointer. Only clang says which.
  bool is_passed_by_reference(const Die& peeled) {
    if (++steps_ > kMostSteps) return false;
    if (peeled.tag() == DW_TAG_array_type) return is_passed_by_reference(peeled.type().peeled());
    if (!peeled.is_aggregate()) return false;
    const Die type = debug_.definition_of(peeled);
    if (const auto stated = type.number(DW_AT_calling_convention)) return *stated == DW_CC_pass_by_reference;
    if (type.is_declaration()) return true;
    for (const Die& child : type.children()) {
      if (child.number(DW_AT_virtuality).value_or(0) != 0) return true;
      if (is_data_member(child) && is_passed_by_reference(child.type().peeled())) return true;
      if (child.tag() == DW_TAG_subprogram && is_own_special_member(child, type)) return true;
    }
    return false;
  }

  DebugInformation& debug_;
  bool is_result_;
  unsigned steps_ = 0;
  bool has_unsupported_part_ = false;
};

// Hands out registers and stack slots in order.
class Allocator {
 public:
  explicit Allocator(std::span<const Register> integers) : integers_(integers) {}

  Pieces place(const Passing& passing) {
    const uint64_t bits = passing.size * 8;
    has_lost_track_ |= passing.way == Passing::Way::unknown;
    // What does not fit the registers is split or not, as the convention is Rust's or C's.
    has_lost_track_ |=
        passing.scalars.size() > std::min<size_t>(integers_.size(), kVectorArguments - vectors_used_);
    if (has_lost_track_) return unsupported(bits);
    if (passing.way == Passing::Way::rust_scalars) return each_in_a_register(passing);
    if (passing.way == Passing::Way::reference) return in_memory(next_pointer(), bits);
    if (passing.way == Passing::Way::one_vector && vectors_used_ < kVectorArguments) {
      return in_value(terms::leaf(Term::Kind::vector_low, vectors_used_++), bits);
    }
    if (passing.way == Passing::Way::registers && fits(passing)) return in_registers(passing);
    return in_memory(next_stack_slot(passing.size, passing.alignment), bits);
  }

  TermRef next_pointer() {
    return integers_.empty() ? terms::load(next_stack_slot(8, 8)) : next_integer_register();
  }

 private:
  [[nodiscard]] bool fits(const Passing& passing) const {
    return std::ranges::count(passing.classes, Class::integer) <= std::ssize(integers_) &&
           std::ranges::count(passing.classes, Class::vector) <= kVectorArguments - vectors_used_;
  }

  TermRef next_integer_register() {
    const Register next = integers_.front();
    integers_ = integers_.subspan(1);
    return terms::general_register(next);
  }

  TermRef next_stack_slot(uint64_t size, uint64_t alignment) {
    const uint64_t offset = round_up(stack_used_, alignment);
    stack_used_ = offset + round_up(size, 8);
    return terms::plus(terms::general_register(Register::rsp), 8 + offset);
  }

  Pieces in_registers(const Passing& passing) {
    Pieces pieces;
    for (uint64_t index = 0; index == 0 || index * 8 < passing.size; index++) {
      const Class own = passing.classes[index];
      const TermRef term = own == Class::integer  ? next_integer_register()
                           : own == Class::vector ? terms::leaf(Term::Kind::vector_low, vectors_used_++)
                                                  : terms::constant(0);
      pieces.push_back({Piece::Kind::value, std::min<uint64_t>(passing.size - index * 8, 8) * 8, term});
    }
    return pieces;
  }

  Pieces each_in_a_register(const Passing& passing) {
    Pieces pieces;
    uint64_t bits = 0;
    const auto pad_until = [&](uint64_t end) {
      if (end > bits) pieces.push_back({Piece::Kind::value, end - bits, terms::constant(0)});
      bits = end;
    };
    for (const RustScalar& scalar : passing.scalars) {
      pad_until(scalar.offset * 8);
      const TermRef term =
          scalar.is_float ? terms::leaf(Term::Kind::vector_low, vectors_used_++) : next_integer_register();
      pieces.push_back({Piece::Kind::value, scalar.is_flag ? 1 : scalar.size * 8, term});
      bits += pieces.back().bit_size;
    }
    pad_until(passing.size * 8);
    return pieces;
  }

  std::span<const Register> integers_;
  unsigned vectors_used_ = 0;
  uint64_t stack_used_ = 0;
  bool has_lost_track_ = false;
};

Passing classify_type_of(DebugInformation& debug, const Die& typed) {
  return Classifier(debug, typed.tag() != DW_TAG_formal_parameter)
      .classify(typed.type(), debug.unit_of(typed.unit()).language());
}

// A `long double` is in st(0), and the imaginary part of a complex one in st(1).
Pieces on_x87_stack(uint64_t size) {
  Pieces pieces;
  for (uint64_t number = 0; number < 2 && 16 * number < size; number++) {
    for (const Term::Kind half : {Term::Kind::x87_low, Term::Kind::x87_high})
      pieces.push_back({Piece::Kind::value, 64, terms::leaf(half, number)});
  }
  return pieces;
}

bool is_returned_in_memory(const Passing& result) {
  return result.way == Passing::Way::memory || result.way == Passing::Way::reference;
}

// Microsoft's convention has the caller keep room for the arguments that come in registers. GCC says no more.
bool is_stored_in_callers_frame(const Die& function, const Die& parameter) {
  const auto sole_operation = [](const Die& die, unsigned name) {
    auto attribute = die.own_attribute(name);
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    return attribute && dwarf_getlocation(&*attribute, &operations, &count) == 0 && count == 1 ? *operations
                                                                                               : Dwarf_Op{};
  };
  const Dwarf_Op place = sole_operation(parameter, DW_AT_location);
  return sole_operation(function, DW_AT_frame_base).atom == DW_OP_call_frame_cfa &&
         place.atom == DW_OP_fbreg && static_cast<int64_t>(place.number) >= 0;
}

// From there on, the function does not take its arguments as the ABI says.
size_t first_unsure_argument(DebugInformation& debug, const Die& function, const std::vector<Die>& parameters,
                             const std::vector<Pieces>& homes) {
  if (function.number(DW_AT_calling_convention).value_or(DW_CC_normal) >= DW_CC_lo_user) return 0;
  for (size_t index = 0; index < homes.size(); index++) {
    if (homes[index].empty()) continue;
    const bool is_in_memory = homes[index].front().kind == Piece::Kind::memory;
    if (homes[index].front().kind == Piece::Kind::value &&
        is_stored_in_callers_frame(function, parameters[index]))
      return 0;
    // Before version 18, Clang passes half of it in the last register, and aligns it otherwise.
    const trace::TypeRef type = debug.types().read(parameters[index].type());
    if (is_in_memory && type->kind == trace::TypeKind::integer && type->size == 16 &&
        !debug.unit_of(function.unit()).is_from_gcc())
      return index;
  }
  return homes.size();
}

// LLVM drops the half of a pair that no caller uses, and says so since Rust 1.65.
bool may_return_half_a_pair(DebugInformation& debug, const Die& function) {
  constexpr std::string_view kVersion = "rustc version 1.";
  constexpr int kFirstThatSays = 65;
  const std::string producer(debug.unit_of(function.unit()).root().text(DW_AT_producer));
  const size_t place = producer.find(kVersion);
  return place == std::string::npos ||
         std::strtol(&producer[place + kVersion.size()], nullptr, 10) < kFirstThatSays ||
         function.number(DW_AT_calling_convention) == uint64_t{DW_CC_nocall};
}

}  // namespace

std::vector<Pieces> argument_homes(DebugInformation& debug, const Die& function,
                                   const std::vector<Die>& parameters) {
  Allocator allocator(kArgumentRegisters);
  const Passing result = classify_type_of(debug, function);
  // The caller says where to put such a result in a hidden first argument.
  if (is_returned_in_memory(result)) allocator.next_pointer();
  if (result.way == Passing::Way::unknown) allocator.place(result);
  std::vector<Pieces> homes;
  homes.reserve(parameters.size());
  for (const Die& parameter : parameters)
    homes.push_back(allocator.place(classify_type_of(debug, parameter)));
  for (size_t index = first_unsure_argument(debug, function, parameters, homes); index < homes.size();
       index++)
    homes[index] = unsupported(debug.types().read(parameters[index].type())->size * 8);
  return homes;
}

Pieces result_home(DebugInformation& debug, const Die& function) {
  const Passing result = classify_type_of(debug, function);
  if (result.scalars.size() == 2 && may_return_half_a_pair(debug, function))
    return unsupported(result.size * 8);
  // Rust's functions need not give the address back.
  if (is_returned_in_memory(result) && debug.unit_of(function.unit()).language() == DW_LANG_Rust)
    return in_memory(terms::unary(Term::Kind::at_entry, terms::general_register(Register::rdi)),
                     result.size * 8);
  if (is_returned_in_memory(result))
    return in_memory(terms::general_register(Register::rax), result.size * 8);
  if (result.way == Passing::Way::x87) return on_x87_stack(result.size);
  return Allocator(kResultRegisters).place(result);
}

Pieces integer_argument_home(unsigned index) {
  if (index < kArgumentRegisters.size())
    return in_value(terms::general_register(kArgumentRegisters[index]), 64);
  return in_memory(
      terms::plus(terms::general_register(Register::rsp), (index - kArgumentRegisters.size() + 1) * 8), 64);
}

}  // namespace weft::symbols
