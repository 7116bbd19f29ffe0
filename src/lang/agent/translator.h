// Turns one verified expression into IR, by running it on a stack of values that are not known yet.
#pragma once

#include "lang/agent/frame_writer.h"
#include "lang/agent/tracepoint.h"

namespace weft::agent {

struct Surroundings {
  Code& code;
  FrameWriter* frame;  // null for a condition
  const TracepointSettings& settings;
  RuntimeAddress address;
};

struct Exits {
  ir::Label if_true;
  ir::Label if_false;  // for an action, the same
  ir::Label failed;
};

// Every path of the code ends in a jump to one of the exits.
void translate(const Bytecode& steps, const Surroundings& around, const Exits& exits);

PendingValue register_value(uint64_t number, const Surroundings& around);

}  // namespace weft::agent
