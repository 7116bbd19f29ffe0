// What the user has asked of `weft calls`, for both of its sides.
#pragma once

#include <vector>

#include "lang/probe.h"
#include "trace/schema.h"

namespace weft::calls {

struct Request {
  std::vector<lang::Location> patterns;  // those of the probes, in their order
  std::vector<lang::Location> skipped;
  bool timeline = false;
};

// Of a function's finished calls. It has no id yet.
trace::Schema call_schema(uint32_t probe, std::string function, std::string module);

}  // namespace weft::calls
