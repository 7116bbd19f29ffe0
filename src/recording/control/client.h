// The end of `weft ctl` itself.
#pragma once

#include "recording/control/messages.h"

namespace weft::recording {

// `pid` is a traced process, or the weft that traces it. The connection is to a recording of the caller's
// own or, for root, of whoever owns the process.
Result<Descriptor> connect_to_recording(int32_t pid);

// The answer's text comes from another process, so it is not to be trusted.
Result<PrintedAnswer> ask_recording(const Descriptor& connection, Verb verb, bool json,
                                    std::string_view argument, std::optional<int> file = std::nullopt,
                                    std::optional<patch::Entry> entry = std::nullopt);

}  // namespace weft::recording
