#pragma once

#include <memory>
#include <string>

#include "trace/items.h"

namespace weft::why {

// Appends the records of each failed call to a binary log, and passes all items on to `next`.
std::unique_ptr<trace::Sink> make_failure_log(std::string path, std::unique_ptr<trace::Sink> next);

}  // namespace weft::why
