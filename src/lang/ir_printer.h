// IR as text, one instruction a line, for tests and debugging.
#pragma once

#include <string>

#include "lang/ir.h"

namespace weft::ir {

std::string to_text(const Program& program);

}  // namespace weft::ir
