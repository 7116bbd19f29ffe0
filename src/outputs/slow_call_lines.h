#pragma once

#include "analysis/slow_calls.h"
#include "outputs/errors.h"
#include "outputs/text_settings.h"

namespace weft::outputs {

// Whole lines. The call's values are in the same format. `rank` counts from 1.
std::string format_slow_call(const analysis::SlowCall& call, size_t rank, const TimeColumn& time,
                             Format format);
// The members of its JSON line.
void write_slow_call(JsonWriter& json, const analysis::SlowCall& call);

}  // namespace weft::outputs
