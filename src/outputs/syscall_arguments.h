#pragma once

#include "outputs/value_writer.h"
#include "syscalls/call.h"

namespace weft::outputs {

// The call's parameters, or six nameless numbers for a call that is not known.
std::span<const syscalls::Parameter> parameters_of(const syscalls::Call& call);

// In parentheses, or as a JSON object.
void write_arguments(ValueWriter& writer, const syscalls::Call& call);

// In text, "3</etc/passwd>".
void write_descriptor(ValueWriter& writer, int64_t number, const syscalls::Content& file);
void write_mode(ValueWriter& writer, uint64_t mode);

}  // namespace weft::outputs
