// The calls of functions in user code, counted in each thread's slot.
#pragma once

#include "features/calls/request.h"
#include "recording/instrument.h"

namespace weft::calls {

// `joins_running_code` if a process may get its probes in the middle of probed functions.
std::shared_ptr<recording::Instrument> make_user_instrument(const Request& request, bool joins_running_code);

}  // namespace weft::calls
