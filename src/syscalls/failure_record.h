// A failed call with the records that explain it, and the one record of a trace that stores them.
#pragma once

#include "error/error.h"
#include "syscalls/call.h"

namespace weft::syscalls {

struct FailedCall {
  Call call;
  int error_number = 0;  // also of a call that succeeded, and brought news of a failure
  std::vector<Error> causes;
};

// Without its id.
trace::Schema failure_schema();
// Its ticks and its schema are 0. Texts that find no room are cut.
Bytes failure_record(FailedCall failed);
// The call's contents lie in `record`, which need not be trustworthy.
std::optional<FailedCall> read_failure_record(ByteView record);

}  // namespace weft::syscalls
