#include "base/descriptor_limit.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <vector>

#include "base/descriptor.h"

namespace weft {
namespace {

std::atomic<int>& last_shortage() {
  static std::atomic<int> number = 0;
  return number;
}

Error describe_shortage(Errno cause) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return error("system.out_of_descriptors", {{"errno", cause}, {"limit", descriptors.rlim_cur}});
}

}  // namespace

bool is_descriptor_shortage(Errno cause) { return cause.number == EMFILE || cause.number == ENFILE; }

Error note_descriptor_shortage(Errno cause) {
  last_shortage() = cause.number;
  return describe_shortage(cause);
}

std::optional<Error> earlier_descriptor_shortage() {
  const Errno cause{last_shortage()};
  return cause.number != 0 ? std::optional(describe_shortage(cause)) : std::nullopt;
}

Result<void> check_spare_descriptors(size_t count) {
  std::vector<Descriptor> trials;
  trials.reserve(count);
  // A copy is much cheaper than a new file.
  const auto open_one = [&] {
    return trials.empty() ? eventfd(0, EFD_CLOEXEC) : fcntl(trials.front().get(), F_DUPFD_CLOEXEC, 0);
  };
  while (trials.size() < count && trials.emplace_back(open_one())) {
  }
  const Errno cause{errno};
  if (trials.empty() || trials.back() || !is_descriptor_shortage(cause)) return {};
  return describe_shortage(cause);
}

}  // namespace weft
