// The frames of stacks, as text and as JSON.
#pragma once

#include <list>

#include "analysis/symbol_names.h"
#include "outputs/json_writer.h"

namespace weft::outputs {

// One stack, from a record or from a table. It points into their symbols.
class Frames {
 public:
  Frames(const analysis::SymbolNames& names, trace::AddressSpaceId space, const analysis::SlotValue& stack);
  Frames(const trace::Stacks& stacks, trace::StackId id);

  // Indented lines, each with a line break before it.
  void append_text(std::string& out) const;
  void write_names(JsonWriter& json) const;
  // The member `locations`.
  void write_locations(JsonWriter& json) const;

 private:
  std::vector<const trace::Symbol*> symbols_;
  std::list<trace::Symbol> nameless_;
  bool is_cut_ = false;
};

// Null if it is not known.
const trace::SourceLine* line_of(const trace::Symbol& symbol, size_t frame = 0);

// "orders.c:88", or else "libc.so.6+0x2724a". Empty if the frame's name says as much.
std::string place_of(const trace::Symbol& symbol, size_t frame = 0);

// "main (orders.c:88)", or else with its module. Not yet escaped.
std::string frame_text(const trace::Symbol& symbol);

struct NamedFrame {
  std::string function;
  std::string place;

  friend auto operator<=>(const NamedFrame&, const NamedFrame&) = default;
};

// The innermost frame outside the libraries of the language, where a programmer would start to look.
NamedFrame own_frame_of(const trace::Stacks& stacks, trace::StackId id);

inline std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace weft::outputs
