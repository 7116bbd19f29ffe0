#pragma once

#include "outputs/totals.h"

namespace weft::outputs {

// The members `tables` and `histograms` of the Recording in types.js.
void write_page_tables(JsonWriter& json, const Results& results);

}  // namespace weft::outputs
