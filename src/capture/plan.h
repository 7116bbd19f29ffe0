// From the table of calls to what is captured of each, and from a capture back to a call.
#pragma once

#include "capture/bpf/syscall_capture.h"
#include "capture/selection.h"

namespace weft::capture {

// `buffer_bytes` is how much of each buffer is copied; with 0, buffers are left as pointers.
weft_capture_plan plan_capture(const Selection& selection, uint16_t buffer_bytes, bool follows_children);

// Its contents lie in `data`.
syscalls::Call call_from(const weft_capture_plan& plan, const weft_call_head& head, ByteView data);

}  // namespace weft::capture
