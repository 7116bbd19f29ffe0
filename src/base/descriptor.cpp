#include "base/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/descriptor_limit.h"

namespace weft {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Result<Descriptor> Descriptor::open(const std::string& path, int flags, unsigned mode) {
  const int number = ::open(path.c_str(), flags | O_CLOEXEC, mode);
  if (number >= 0) return Descriptor(number);
  const Errno cause{errno};
  if (is_descriptor_shortage(cause)) return note_descriptor_shortage(cause);
  return error("file.cannot_open", {{"path", path}, {"errno", cause}});
}

Result<void> write_all(int descriptor, ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (written < 0) return system_error("write");
    bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return {};
}

Result<size_t> read_fully(int descriptor, std::span<uint8_t> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(descriptor, buffer.data() + filled, buffer.size() - filled));
    if (count < 0) return system_error("read");
    if (count == 0) break;
    filled += static_cast<size_t>(count);
  }
  return filled;
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  const Descriptor file = WEFT_TRY(Descriptor::open(path, O_RDONLY));
  std::string content;
  std::array<uint8_t, 16384> buffer;
  while (true) {
    const Result<size_t> count = read_fully(file.get(), buffer);
    if (!count) return error("file.cannot_open", {{"path", path}, {"errno", Errno{errno}}});
    content += as_text({buffer.data(), *count});
    if (content.size() > limit) return error("file.too_large", {{"path", path}, {"limit", limit}});
    if (*count < buffer.size()) return content;
  }
}

}  // namespace weft
