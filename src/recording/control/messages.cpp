#include "recording/control/messages.h"

#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <sstream>

namespace weft::recording {
namespace {

// The number is the version of the messages.
constexpr std::string_view kSocketPrefix = "weft-ctl-1/";

}  // namespace

std::optional<ControlAddress> ControlAddress::parse(std::string_view name) {
  if (!name.starts_with(kSocketPrefix)) return std::nullopt;
  std::string numbers(name.substr(kSocketPrefix.size()));
  std::ranges::replace(numbers, '/', ' ');
  ControlAddress address;
  std::istringstream fields(numbers);
  fields >> address.weft_pid >> address.pid >> address.follows_without_keeper >> address.token;
  return fields ? std::optional(address) : std::nullopt;
}

Result<void> ControlAddress::use(int socket, int (*bind_or_connect)(int, const sockaddr*, socklen_t)) const {
  std::ostringstream name;
  name << '\0' << kSocketPrefix << weft_pid << '/' << pid << '/' << follows_without_keeper << '/' << token;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size =
      offsetof(sockaddr_un, sun_path) + name.view().copy(address.sun_path, sizeof address.sun_path);
  if (bind_or_connect(socket, reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(size)) == 0)
    return {};
  return system_error("socket");
}

std::optional<ucred> credentials_of_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? std::optional(peer) : std::nullopt;
}

}  // namespace weft::recording
