#include "outputs/line_output.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>

#include "base/activity.h"

namespace weft::outputs {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Another writer's bytes can land inside a write to a pipe only if that is longer than PIPE_BUF.
size_t indivisible_length(std::string_view lines) {
  size_t end = lines.rfind('\n', PIPE_BUF - 1);
  if (end == std::string_view::npos) end = lines.find('\n');
  return end == std::string_view::npos ? lines.size() : end + 1;
}

}  // namespace

LineOutput::LineOutput(int descriptor) : descriptor_(descriptor), is_terminal_(isatty(descriptor) != 0) {
  struct stat status {};
  is_pipe_ = fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode);
}

bool LineOutput::wants_colour() const {
  return is_terminal_ && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

void LineOutput::flush() {
  if (is_terminal_ && !buffer_.empty()) clear_activity_line();
  for (std::string_view rest = buffer_; status_ && !rest.empty();) {
    const ssize_t written =
        write(descriptor_, rest.data(), is_pipe_ ? indivisible_length(rest) : rest.size());
    const Errno cause{errno};
    if (written >= 0) {
      rest.remove_prefix(static_cast<size_t>(written));
    } else if (cause.number == EAGAIN) {
      // The command shares the open file, and may have made it non-blocking.
      pollfd writable{.fd = descriptor_, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (cause.number == EPIPE || cause.number == ECONNRESET) {
      status_ = error("output.closed");
    } else if (cause.number != EINTR) {
      status_ = error("output.cannot_write", {{"errno", cause}});
    }
  }
  buffer_.clear();
}

}  // namespace weft::outputs
