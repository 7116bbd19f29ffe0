#include "syscalls/socket_address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/in.h>

#include <array>

#include "syscalls/constants.h"

namespace weft::syscalls {
namespace {

std::string host_text(int family, const void* host) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family, host, text.data(), text.size());
  return text.data();
}

std::string local_name(std::string_view path) {
  if (path.starts_with('\0')) return "@" + std::string(path.substr(1));
  return std::string(path.substr(0, path.find('\0')));
}

}  // namespace

std::string socket_address_text(ByteView address) {
  const std::optional<sa_family_t> family = read_at<sa_family_t>(address, 0);
  if (!family) return "";
  if (family == AF_UNIX) return local_name(as_text(address.subspan(sizeof *family)));
  if (const auto inet = read_at<sockaddr_in>(address, 0); inet && family == AF_INET) {
    return fmt::format("{}:{}", host_text(AF_INET, &inet->sin_addr), ntohs(inet->sin_port));
  }
  if (const auto inet = read_at<sockaddr_in6>(address, 0); inet && family == AF_INET6) {
    return fmt::format("[{}]:{}", host_text(AF_INET6, &inet->sin6_addr), ntohs(inet->sin6_port));
  }
  std::string name;
  constants_called("domain")->append(name, *family);
  return name;
}

}  // namespace weft::syscalls
