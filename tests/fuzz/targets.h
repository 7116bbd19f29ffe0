// Each target gives one input to one of weft's parsers, and to all that uses its result. A fault aborts.
#pragma once

#include "base/bytes.h"

namespace weft::fuzz {

void agent_bytecode(ByteView input);
void dwarf_expression(ByteView input);
void error_records(ByteView input);
void gdb_packets(ByteView input);
void probe_text(ByteView input);
void ring_contents(ByteView input);
void trace_file(ByteView input);

}  // namespace weft::fuzz
