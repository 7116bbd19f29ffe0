// The message of a WEFT_PRINTF site. Neither the format nor the values are trusted.
#pragma once

#include <span>
#include <string>

#include "base/bytes.h"
#include "outputs/values.h"
#include "trace/message_format.h"
#include "trace/schema.h"

namespace weft::outputs {

// As printf would write it, and not yet escaped. A value that is missing or of the wrong kind gives a note
// in angle brackets.
std::string format_message(std::span<const trace::FormatPart> format, std::span<const trace::Field> fields,
                           ByteView record, CodeNames names);

}  // namespace weft::outputs
