#pragma once

#include <memory>

#include "trace/items.h"

namespace weft::exporting {

// Writes Perfetto's own format to the descriptor, as the items come.
std::unique_ptr<trace::Sink> make_perfetto_writer(int descriptor);

}  // namespace weft::exporting
