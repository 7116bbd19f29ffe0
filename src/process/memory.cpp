#include "process/memory.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "process/access.h"
#include "process/proc_files.h"

namespace weft::process {

Result<Memory> Memory::open(pid_t task) {
  Result<Descriptor> file = Descriptor::open(proc_path(task, "mem"), O_RDWR);
  if (!file) return explain_refusal(task);
  Memory memory;
  memory.file_ = std::move(*file);
  return memory;
}

size_t Memory::read_some(RuntimeAddress address, std::span<uint8_t> buffer) const {
  const ssize_t count = pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(address.value));
  return count < 0 ? 0 : static_cast<size_t>(count);
}

size_t Memory::read_permitted(pid_t task, RuntimeAddress address, std::span<uint8_t> buffer) const {
  const iovec local{buffer.data(), buffer.size()};
  const iovec remote{reinterpret_cast<void*>(address.value), buffer.size()};
  const ssize_t count = process_vm_readv(task, &local, 1, &remote, 1, 0);
  if (count >= 0) return static_cast<size_t>(count);
  return errno == EFAULT ? 0 : read_some(address, buffer);
}

Result<Bytes> Memory::read(RuntimeAddress address, size_t size) const {
  Bytes bytes(size);
  if (read_some(address, bytes) != size)
    return error("target.cannot_read", {{"address", Hex{address.value}}});
  return bytes;
}

Result<void> Memory::write(RuntimeAddress address, ByteView bytes) const {
  const ssize_t count = pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address.value));
  if (count != std::ssize(bytes)) return error("target.cannot_write", {{"address", Hex{address.value}}});
  return {};
}

}  // namespace weft::process
