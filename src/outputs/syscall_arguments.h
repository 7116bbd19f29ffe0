#pragma once

#include "outputs/value_writer.h"
#include "syscalls/call.h"

namespace weft::outputs {

// The call's parameters, or six nameless numbers for a call that is not known.
std::span<const syscalls::Parameter> parameters_of(const syscalls::Call& call);

// In parentheses, or as a JSON object.
void write_arguments(ValueWriter& writer, const syscalls::Call& call);

// Its name and its arguments, safe for a terminal.
std::string call_text(const syscalls::Call& call);
// "ENOENT (No such file or directory)"
std::string failure_text(int number);
// In text, "3</etc/passwd>".
void write_descriptor(ValueWriter& writer, int64_t number, const syscalls::Content& file);
void write_mode(ValueWriter& writer, uint64_t mode);

}  // namespace weft::outputs
