// Reads the LOCATION that a probe starts with.
#pragma once

#include "lang/probe.h"
#include "lang/source.h"

namespace weft::lang {

// The result's `text` tells how much of the source it took.
Result<Location> parse_leading_location(const Source& source);

}  // namespace weft::lang
