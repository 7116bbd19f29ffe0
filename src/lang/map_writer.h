// Writes the instructions that read and change an entry of a map.
#pragma once

#include "lang/ir_builder.h"

namespace weft::lang {

// A key or a value. A number is in `text.address`.
struct MapOperand {
  ir::Datum datum = ir::Datum::signed_integer;
  Text text;

  [[nodiscard]] const NodeRef& number() const { return text.address; }
};

struct MapEntry {
  ir::MapShape map;
  std::vector<MapOperand> keys;
};

// The number, or the address of a copy of the text.
NodeRef value_in(const MapEntry& entry);
NodeRef is_present(const MapEntry& entry);

// For one action, which jumps to `if_failed` if a key or the value is missing.
class MapWriter {
 public:
  MapWriter(IrBuilder& builder, const MapEntry& entry, ir::Label if_failed);

  // These two give the number that was there, or 0.
  ir::Operand set(const MapOperand& value);
  ir::Operand take();
  void add(const NodeRef& amount);
  // In one step. `value` is worked out from the two placeholders: whether the key is there, and its value.
  void update(const NodeRef& value, const NodeRef& is_there, const NodeRef& old);

 private:
  friend NodeRef value_in(const MapEntry& entry);
  friend NodeRef is_present(const MapEntry& entry);

  // Within an expression.
  MapWriter(IrBuilder& builder, const MapEntry& entry) : builder_(builder), entry_(entry) {}

  // Gives the value's operand.
  ir::Operand put_together(const MapOperand* value = nullptr);
  ir::Operand get();
  // Gives whether the key is there, and its number or 0.
  std::pair<ir::Operand, ir::Operand> look_up();
  [[nodiscard]] uint32_t id() const { return entry_.map.id; }

  IrBuilder& builder_;
  const MapEntry& entry_;
};

}  // namespace weft::lang
