#pragma once

#include <functional>
#include <memory>

#include "base/descriptor.h"
#include "trace/items.h"

namespace weft::outputs {

// Writes Perfetto's own format as the items come. The output is opened only once there is something to write.
std::unique_ptr<trace::Sink> make_perfetto_writer(std::function<Result<Descriptor>()> open);

}  // namespace weft::outputs
