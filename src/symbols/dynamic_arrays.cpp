#include "symbols/dynamic_arrays.h"

#include "symbols/dwarf/array_shape.h"
#include "symbols/dwarf/expression.h"
#include "symbols/dwarf/type_reader.h"
#include "symbols/module_state.h"
#include "symbols/variables.h"

namespace weft::symbols {
namespace {

// Null if either is.
TermRef combined(Term::Kind kind, const TermRef& left, const TermRef& right) {
  return left != nullptr && right != nullptr ? terms::binary(kind, left, right) : nullptr;
}

class ShapeEvaluator {
 public:
  // `object` is the address of the descriptor, if there is one.
  ShapeEvaluator(const Frame& frame, TermRef object, bool is_in_prologue)
      : frame_(frame), object_(std::move(object)), is_in_prologue_(is_in_prologue) {}

  // Null where it cannot be had.
  [[nodiscard]] TermRef value_of(const Property& property) const {
    if (property.constant) return terms::constant(static_cast<uint64_t>(*property.constant));
    if (!property.computed) return nullptr;
    Dwarf_Attribute attribute = *property.computed;
    if (Dwarf_Die holder; dwarf_formref_die(&attribute, &holder) != nullptr) return value_in(Die(holder));
    Dwarf_Block block;
    if (dwarf_formblock(&attribute, &block) != 0) return nullptr;
    const DwarfExpression expression{{block.data, block.length},
                                     &frame_.module().debug()->unit_of(attribute.cu)};
    const Evaluation result = evaluate(expression, frame_, 64, {.object_address = object_});
    if (result.pieces.size() != 1 || (result.needs_prologue && is_in_prologue_)) return nullptr;
    // A string's length is described by where it is, and everything else by what it is.
    const Piece& piece = result.pieces.front();
    const bool is_place = attribute.code == DW_AT_string_length && piece.kind == Piece::Kind::memory;
    return is_place ? terms::load(piece.term) : piece.term;
  }

  [[nodiscard]] std::vector<Dimension> dimensions_of(const ArrayShape& shape, uint64_t element_size) const {
    std::vector<Dimension> dimensions(shape.subranges.size());
    TermRef next_stride = terms::constant(element_size);
    for (size_t step = 0; step < dimensions.size(); step++) {
      const size_t index = shape.is_column_major ? step : dimensions.size() - 1 - step;
      const Subrange& range = shape.subranges[index];
      Dimension& dimension = dimensions[index];
      dimension.first_index = value_of(range.lower);
      dimension.count = count_of(range, dimension.first_index);
      dimension.byte_stride = range.byte_stride ? value_of(range.byte_stride) : next_stride;
      next_stride = combined(Term::Kind::multiply, dimension.byte_stride, dimension.count);
    }
    return dimensions;
  }

  [[nodiscard]] TermRef address_of_elements(const ArrayShape& shape) const {
    TermRef address = shape.data_location ? value_of(shape.data_location) : object_;
    if (!shape.is_present || address == nullptr) return address;
    const TermRef is_present = value_of(shape.is_present);
    if (is_present == nullptr) return nullptr;
    return terms::select(is_present, address, terms::load(terms::unreadable_address()));
  }

 private:
  [[nodiscard]] TermRef value_in(const Die& holder) const {
    if (holder.tag() != DW_TAG_variable && holder.tag() != DW_TAG_formal_parameter) return nullptr;
    const DescribedVariable described = describe_variable(frame_, copy_in_frame(frame_, holder));
    return described.needs_prologue && is_in_prologue_ ? nullptr : symbols::value_of(described.variable);
  }

  [[nodiscard]] TermRef count_of(const Subrange& range, const TermRef& first_index) const {
    const TermRef count =
        range.count
            ? value_of(range.count)
            : combined(Term::Kind::add, combined(Term::Kind::subtract, value_of(range.upper), first_index),
                       terms::constant(1));
    if (count == nullptr) return nullptr;
    // An empty range may end anywhere before its start.
    return terms::select(terms::binary(Term::Kind::less, count, terms::constant(0)), terms::constant(0),
                         count);
  }

  const Frame& frame_;
  TermRef object_;
  bool is_in_prologue_;
};

trace::TypeRef named(const trace::TypeRef& type, const std::string& name) {
  trace::Type copy = *type;
  copy.name = name;
  return std::make_shared<const trace::Type>(std::move(copy));
}

}  // namespace

void resolve_dynamic_array(Variable& variable, const Die& die, const Frame& frame,
                           const std::function<bool()>& is_in_prologue) {
  DebugInformation& debug = *frame.module().debug();
  const bool is_pointer = variable.type->kind == trace::TypeKind::pointer;
  const bool is_indirect = is_pointer || variable.type->kind == trace::TypeKind::reference;
  if (!is_indirect && !variable.type->is_incomplete && variable.type->kind != trace::TypeKind::unsupported)
    return;
  const Die array = is_indirect ? die.type().peeled().type().peeled() : die.type().peeled();
  const std::optional<ArrayShape> shape = shape_of(debug, array);
  if (!shape) return;
  const trace::TypeRef element = debug.types().element_of(array);
  if (element->is_incomplete ||
      (shape->is_plain(element->size) && (is_indirect || !variable.type->is_incomplete)))
    return;

  const bool is_in_memory = variable.pieces.size() == 1 && variable.pieces[0].kind == Piece::Kind::memory;
  const TermRef object = is_indirect ? value_of(variable) : is_in_memory ? variable.pieces[0].term : nullptr;
  const ShapeEvaluator evaluator(frame, object, is_in_prologue());
  const TermRef address = evaluator.address_of_elements(*shape);
  if (address == nullptr || (is_pointer && (address != object || shape->is_column_major))) return;
  variable.dimensions = evaluator.dimensions_of(*shape, element->size);
  const bool counts_from_zero = shape->subranges.front().lower.constant == 0;
  const trace::TypeRef type =
      trace::unsized_array_of(element, shape->subranges.size(), counts_from_zero ? 0 : 1);
  if (!is_pointer) {
    variable.type = named(type, debug.types().read(is_indirect ? array : die.type())->name);
    variable.pieces = in_memory(address, 0);
    return;
  }
  const Dimension& outermost = variable.dimensions.front();
  const TermRef array_size = combined(Term::Kind::multiply, outermost.byte_stride, outermost.count);
  variable.dimensions.insert(variable.dimensions.begin(), {terms::constant(0), nullptr, array_size});
  variable.type = named(trace::pointer_to(type), variable.type->name);
}

}  // namespace weft::symbols
