#include "process/vector_state.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <algorithm>

namespace weft::process {
namespace {

constexpr size_t kLargestXsaveArea = 16 << 10;
// A bit for each component. The kernel resets those that are not marked as in use.
constexpr size_t kComponentsInUse = 512;
constexpr uint8_t kComponentsUpToAvx = 7;
constexpr size_t kEndOfAvx = 832;

// Returns the area's size, or 0.
size_t transfer_vector_state(__ptrace_request how, pid_t tid, ByteView area) {
  for (const long set : {NT_X86_XSTATE, NT_PRFPREG}) {
    iovec buffer{const_cast<uint8_t*>(area.data()), area.size()};
    if (ptrace(how, tid, set, &buffer) == 0) return buffer.iov_len;
  }
  return 0;
}

}  // namespace

Bytes read_vector_state(pid_t tid) {
  Bytes area(kLargestXsaveArea);
  area.resize(transfer_vector_state(PTRACE_GETREGSET, tid, area));
  return area;
}

bool write_vector_state(pid_t tid, ByteView area) {
  return transfer_vector_state(PTRACE_SETREGSET, tid, area) != 0;
}

void copy_state_after_avx(ByteView from, Bytes& to) {
  if (from.size() != to.size() || to.size() <= kEndOfAvx) return;
  std::ranges::copy(from.subspan(kEndOfAvx), to.begin() + kEndOfAvx);
  const uint8_t kept = to[kComponentsInUse] & kComponentsUpToAvx;
  std::ranges::copy(from.subspan(kComponentsInUse, sizeof(uint64_t)), to.begin() + kComponentsInUse);
  to[kComponentsInUse] = static_cast<uint8_t>((to[kComponentsInUse] & ~kComponentsUpToAvx) | kept);
}

}  // namespace weft::process
