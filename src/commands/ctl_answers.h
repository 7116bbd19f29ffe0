#pragma once

#include "recording/control/answer.h"

namespace weft::cli {

// The recording calls this, for the `weft ctl` that asked.
recording::PrintedAnswer print_answer(const recording::Answer& answer, bool json);

}  // namespace weft::cli
