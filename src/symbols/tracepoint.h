// What a site of <weft/trace.h> says about itself, in a note beside its stapsdt one.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "symbols/location.h"
#include "symbols/module.h"

namespace weft::symbols {

// Added to a span's name, it names the site at its end.
constexpr std::string_view kSpanEndSuffix = "__end";

struct StaticTracepoint {
  // The numbers are the note's.
  enum class Kind : uint8_t { event = 0, message = 1, span_begin = 2, span_end = 3 };
  struct Value {
    std::string name;  // the expression as typed; no two are the same
    trace::TypeRef type;
  };

  Kind kind = Kind::event;
  std::string name;  // CATEGORY:NAME
  std::string file;
  uint32_t line = 0;
  std::vector<Value> values;
  std::optional<std::string> format;
  std::string span_operand;  // where the span's address is, in assembler syntax
};

// By the address of the site, and without their names.
std::map<FileAddress, StaticTracepoint> read_tracepoints(const Module& module);
// Gives the operands of the stapsdt note, which are all of 64 bits, their names and types.
void apply_tracepoint_values(const StaticTracepoint& tracepoint, std::vector<Variable>& operands);
// False where a linker has dropped the code, and left the notes pointing at something else.
bool has_tracepoint_code(const Module& module, FileAddress address);

}  // namespace weft::symbols
