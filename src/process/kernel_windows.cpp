#include "process/kernel_windows.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "layout/kernel_window.h"
#include "process/proc_files.h"
#include "process/shared_memory.h"

namespace weft::process {
namespace {

constexpr uint64_t kNoFile = ~uint64_t{0};
constexpr uint64_t kZeros = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr std::string_view kViewPath = "anon_inode:bpf-map";

// An empty datagram that carries a descriptor.
struct Parcel {
  msghdr message{.msg_controllen = CMSG_SPACE(sizeof(int))};
  struct {
    size_t length = CMSG_LEN(sizeof(int));
    int level = SOL_SOCKET;
    int type = SCM_RIGHTS;
    int descriptor = -1;
  } rights;
};

Result<uint64_t> send_through(RemoteCalls& calls, const Memory& memory, pid_t process,
                              std::array<int, 2> sockets, const Descriptor& file) {
  const Descriptor sender = WEFT_TRY(copy_descriptor(process, sockets[0]));
  Parcel sent{.rights = {.descriptor = file.get()}};
  sent.message.msg_control = &sent.rights;
  if (sendmsg(sender.get(), &sent.message, MSG_DONTWAIT) < 0) return system_error("sendmsg");

  Parcel awaited;
  const RuntimeAddress address = WEFT_TRY(calls.lend(bytes_of(awaited)));
  awaited.message.msg_control = reinterpret_cast<void*>(address.value + offsetof(Parcel, rights));
  WEFT_TRY(memory.write(address, bytes_of(awaited)));
  WEFT_TRY(
      calls.system_call("recvmsg", SYS_recvmsg,
                        {static_cast<uint64_t>(sockets[1]), address.value, MSG_DONTWAIT | MSG_CMSG_CLOEXEC}));
  const int received = memory.read_value<Parcel>(address).value_or(Parcel{}).rights.descriptor;
  if (received < 0) return error("target.call_failed", {{"call", "recvmsg"}, {"errno", Errno{EMFILE}}});
  return static_cast<uint64_t>(received);
}

// A BPF map cannot be opened through /proc, so it is sent. Returns its descriptor in the target.
Result<uint64_t> send_to_target(RemoteCalls& calls, const Memory& memory, pid_t process,
                                const Descriptor& file) {
  using Sockets = std::array<int, 2>;
  const RuntimeAddress place = WEFT_TRY(calls.lend(bytes_of(Sockets{})));
  WEFT_TRY(
      calls.system_call("socketpair", SYS_socketpair, {AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, place.value}));
  const std::optional<Sockets> sockets = memory.read_value<Sockets>(place);
  if (!sockets) return error("target.ended", {{"pid", process}});
  Result<uint64_t> received = send_through(calls, memory, process, *sockets, file);
  for (const int end : *sockets)
    WEFT_TRY(calls.system_call("close", SYS_close, {static_cast<uint64_t>(end)}));
  return received;
}

Result<void> fill(RemoteCalls& calls, RuntimeAddress window, uint64_t view, RuntimeAddress header) {
  WEFT_TRY(calls.system_call(
      "mmap", SYS_mmap,
      {window.value + kPageSize, layout::kViewSize, PROT_READ, MAP_SHARED | MAP_FIXED, view, 0}));
  WEFT_TRY(calls.system_call("mremap", SYS_mremap,
                             {header.value, 0, kPageSize, MREMAP_MAYMOVE | MREMAP_FIXED, window.value}));
  WEFT_TRY(calls.system_call("mprotect", SYS_mprotect, {window.value, kPageSize, PROT_READ}));
  return {};
}

std::vector<RuntimeAddress> filled_windows(pid_t task) {
  std::vector<RuntimeAddress> windows;
  const Result<std::vector<MemoryMap>> maps = read_maps(task);
  for (size_t index = 1; maps && index < maps->size(); index++) {
    const MemoryMap& page = (*maps)[index - 1];
    const MemoryMap& view = (*maps)[index];
    if (page.path == kSharedFilePath && page.range.size() == kPageSize && view.path == kViewPath &&
        view.range.end == page.range.begin + layout::kWindowSize) {
      windows.push_back(page.range.begin);
    }
  }
  return windows;
}

}  // namespace

Result<Descriptor> copy_descriptor(pid_t process, int number) {
  const Descriptor owner(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
  if (!owner) return system_error("pidfd_open");
  Descriptor copy(static_cast<int>(syscall(SYS_pidfd_getfd, owner.get(), number, 0)));
  if (!copy) return system_error("pidfd_getfd");
  return copy;
}

Result<RuntimeAddress> fill_windows(RemoteCalls& calls, const Memory& memory, pid_t process,
                                    const Descriptor& view, RuntimeAddress header,
                                    std::span<const RuntimeAddress> windows) {
  const uint64_t remote_view = WEFT_TRY(send_to_target(calls, memory, process, view));
  auto filled = [&]() -> Result<RuntimeAddress> {
    for (const RuntimeAddress window : windows) WEFT_TRY(fill(calls, window, remote_view, header));
    const RuntimeAddress own(WEFT_TRY(
        calls.system_call("mmap", SYS_mmap, {0, layout::kWindowSize, PROT_NONE, kZeros, kNoFile, 0})));
    WEFT_TRY(fill(calls, own, remote_view, header));
    return own;
  }();
  WEFT_TRY(calls.system_call("close", SYS_close, {remote_view}));
  if (!filled) WEFT_TRY(blank_windows(calls, live_thread_of(process)));
  return filled;
}

Result<void> blank_windows(RemoteCalls& calls, pid_t task) {
  for (const RuntimeAddress window : filled_windows(task)) {
    WEFT_TRY(calls.system_call(
        "mmap", SYS_mmap,
        {window.value, layout::kWindowSize, PROT_READ | PROT_WRITE, kZeros | MAP_FIXED, kNoFile, 0}));
  }
  return {};
}

bool has_filled_window(pid_t task) { return !filled_windows(task).empty(); }

}  // namespace weft::process
