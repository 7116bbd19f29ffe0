// After __inet_bind() in the kernel's net/ipv4/af_inet.c, its twin for IPv6, and net/unix/af_unix.c.
#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>

#include "features/why/entry_rules.h"
#include "features/why/rules.h"
#include "process/proc_files.h"
#include "syscalls/socket_address.h"

namespace weft::why {
namespace {

// An address of either family, with IPv4 mapped into IPv6.
struct Endpoint {
  std::array<uint32_t, 4> host{};
  uint16_t port = 0;

  [[nodiscard]] bool is_ipv4() const { return host[0] == 0 && host[1] == 0 && host[2] == htonl(0xffff); }
  [[nodiscard]] bool is_any() const { return host[3] == 0 && (is_ipv4() || host == decltype(host){}); }
  [[nodiscard]] bool is_loopback() const {
    return is_ipv4() ? ntohl(host[3]) >> 24 == IN_LOOPBACKNET : host == decltype(host){0, 0, 0, htonl(1)};
  }
  // Whether a socket that is bound here takes what goes to `other`.
  [[nodiscard]] bool covers(const Endpoint& other) const {
    return host == other.host || (is_any() && (!is_ipv4() || other.is_ipv4()));
  }
  [[nodiscard]] std::string text() const {
    const sockaddr_in four{AF_INET, htons(port), {host[3]}};
    sockaddr_in6 six{AF_INET6, htons(port)};
    std::memcpy(&six.sin6_addr, host.data(), sizeof host);
    return syscalls::socket_address_text(is_ipv4() ? bytes_of(four) : bytes_of(six));
  }
};

std::optional<Endpoint> endpoint_in(ByteView address) {
  if (const auto four = read_at<sockaddr_in>(address, 0); four && four->sin_family == AF_INET)
    return Endpoint{{0, 0, htonl(0xffff), four->sin_addr.s_addr}, ntohs(four->sin_port)};
  const auto host = read_at<std::array<uint32_t, 4>>(address, offsetof(sockaddr_in6, sin6_addr));
  if (!host || read_at<sa_family_t>(address, 0) != AF_INET6) return std::nullopt;
  return Endpoint{*host, ntohs(*read_at<uint16_t>(address, offsetof(sockaddr_in6, sin6_port)))};
}

struct BoundSocket {
  Endpoint local;
  uint64_t state = 0;
  std::string inode;
};

bool is_in_own_network(const Failure& failure) {
  return failure.scene.net_namespace == namespace_of(getpid(), "net");
}

// Empty if the thread's network is out of reach. Listeners come first.
std::optional<std::vector<BoundSocket>> sockets_at_port(const Failure& failure, uint16_t port) {
  enum : uint8_t { kLocal = 1, kState = 3, kInode = 9, kWordDigits = 8 };
  const int32_t witness = is_in_own_network(failure) ? getpid() : failure.tid();
  const std::string table = failure.name_of(WEFT_FIRST_FILE).starts_with("UDP") ? "net/udp" : "net/tcp";
  std::vector<BoundSocket> sockets;
  for (const std::string& name : {table, table + "6"}) {
    const Result<std::string> text = read_file(process::proc_path(witness, name));
    for (const std::string_view line : split(text ? std::string_view(*text) : "", "\n")) {
      const std::vector<std::string_view> columns = split(line);
      if (columns.size() <= kInode) continue;
      const std::vector<std::string_view> local = split(columns[kLocal], ":");
      if (local.size() != 2 || number_in(local[1], 16) != port) continue;
      BoundSocket socket{
          {{0, 0, htonl(0xffff), 0}, port}, number_in(columns[kState], 16), std::string(columns[kInode])};
      const size_t words = std::min<size_t>(local[0].size() / kWordDigits, 4);
      for (size_t word = 0; word < words; word++) {
        socket.local.host[4 - words + word] =
            static_cast<uint32_t>(number_in(local[0].substr(word * kWordDigits, kWordDigits), 16));
      }
      sockets.push_back(socket);
    }
  }
  if (namespace_of(witness, "net") != failure.scene.net_namespace) return std::nullopt;
  std::ranges::stable_partition(sockets, [](const BoundSocket& it) { return it.state == TCP_LISTEN; });
  return sockets;
}

void add_holder(Error& cause, const BoundSocket& socket) {
  const std::string link = "socket:[" + socket.inode + "]";
  for (const int32_t pid : process::list_processes()) {
    std::error_code failure;
    for (std::filesystem::directory_iterator entry(process::proc_path(pid, "fd"), failure), end;
         !failure && entry != end; entry.increment(failure)) {
      std::error_code gone;
      if (std::filesystem::read_symlink(entry->path(), gone).native() != link) continue;
      cause.fields.emplace_back("holder", pid);
      cause.fields.emplace_back("holder_name",
                                process::read_status(pid).value_or(process::TaskStatus{}).name);
      return;
    }
  }
}

Error explain_taken_port(const Failure& failure, const Endpoint& wanted) {
  Error cause = error("why.port_in_use", {{"address", wanted.text()}, {"port", wanted.port}});
  bool has_remains = false;
  for (const BoundSocket& socket :
       sockets_at_port(failure, wanted.port).value_or(std::vector<BoundSocket>{})) {
    if (!socket.local.covers(wanted) && !wanted.covers(socket.local)) continue;
    has_remains |= socket.inode == "0";
    if (socket.inode == "0") continue;
    cause.fields.emplace_back("bound_to", socket.local.text());
    add_holder(cause, socket);
    return failure.seen_later(cause);
  }
  // The tables lack a TCP socket that is only bound.
  return inferred(has_remains ? error("why.port_lingers", {{"address", wanted.text()}, {"port", wanted.port}})
                              : cause);
}

Result<void> examine_bind(const Failure& failure, const Endpoint& wanted) {
  constexpr int64_t kUsualFirstFreePort = 1024;
  if (failure.is(EADDRNOTAVAIL) && !wanted.is_any())
    return inferred(error("why.not_local_address", {{"address", wanted.text()}}));
  if (failure.is(EADDRINUSE) && wanted.port != 0) return explain_taken_port(failure, wanted);
  if (failure.is(EINVAL) && (wanted.is_ipv4() || wanted.is_any() || wanted.is_loopback()))
    return inferred(error("why.already_bound"));
  if (!failure.is(EACCES) || wanted.port == 0 || failure.has_everywhere(CAP_NET_BIND_SERVICE)) return {};
  const std::optional<int64_t> setting = is_in_own_network(failure)
                                             ? read_number("/proc/sys/net/ipv4/ip_unprivileged_port_start")
                                             : std::nullopt;
  const int64_t limit = setting.value_or(kUsualFirstFreePort);
  if (wanted.port >= limit) return {};
  const Error cause = error("why.privileged_port", {{"value", wanted.port}, {"limit", limit}});
  return setting ? cause : inferred(cause);
}

Error explain_refusal_at(const Failure& failure, const Endpoint& peer) {
  const auto sockets =
      peer.is_loopback() || peer.is_any() ? sockets_at_port(failure, peer.port) : std::nullopt;
  if (!sockets) return inferred(error("why.connection_refused", {{"address", peer.text()}}));
  std::vector<std::string> others;
  for (const BoundSocket& socket : *sockets) {
    if (socket.state != TCP_LISTEN) continue;
    // It has started since, or takes only IPv6, or a firewall has answered.
    if (socket.local.covers(peer))
      return inferred(error("why.connection_refused", {{"address", peer.text()}}));
    others.push_back(socket.local.text());
  }
  return failure.seen_later(
      others.empty() ? error("why.no_listener", {{"address", peer.text()}})
                     : error("why.listens_elsewhere", {{"address", peer.text()}, {"listeners", others}}));
}

Result<void> examine_local_socket(Walker& walker, ByteView address) {
  const Failure& failure = walker.failure();
  const std::string name = syscalls::socket_address_text(address);
  const bool binds = failure.is_call({__NR_bind});
  if (name.empty()) return {};
  if (address[offsetof(sockaddr_un, sun_path)] == 0) {
    if (binds && failure.is(EADDRINUSE)) return inferred(error("why.port_in_use", {{"address", name}}));
    return failure.is(ECONNREFUSED) ? inferred(error("why.no_listener", {{"address", name}}))
                                    : Result<void>();
  }
  const Path path{name, WEFT_SECOND_FILE};
  if (binds) return examine_creation(walker, path, false);
  const Node file = WEFT_TRY(walker.existing(path, true));
  WEFT_TRY(walker.check_access(file, W_OK));
  if (failure.is(EPROTOTYPE)) return inferred(error("why.other_socket_type", {{"path", file.path}}));
  if (!failure.is(ECONNREFUSED)) return {};
  if (file.type() != S_IFSOCK)
    return error("why.not_a_socket_file", {{"path", file.path}, {"type", type_name(file.type())}});
  return inferred(error("why.stale_socket", {{"path", file.path}}));
}

Result<void> check_address_form(const Failure& failure, sa_family_t family) {
  const std::string protocol = failure.name_of(WEFT_FIRST_FILE);
  const bool is_local = protocol.starts_with("UNIX");
  if (!is_local && !protocol.starts_with("TCP") && !protocol.starts_with("UDP")) return {};
  const sa_family_t own = is_local ? AF_UNIX : protocol.ends_with("v6") ? AF_INET6 : AF_INET;
  const int64_t length = static_cast<int32_t>(failure.argument("addrlen"));
  const int64_t least = own == AF_INET6  ? offsetof(sockaddr_in6, sin6_scope_id)
                        : own == AF_INET ? sizeof(sockaddr_in)
                                         : 3;
  if (failure.is(EINVAL) && length < least)
    return error("why.address_too_short", {{"value", length}, {"limit", least}});
  if (failure.is(EINVAL) && is_local && length > int64_t{sizeof(sockaddr_un)})
    return error("why.socket_path_too_long", {{"value", length}, {"limit", sizeof(sockaddr_un)}});
  if (!failure.is(is_local ? EINVAL : EAFNOSUPPORT) || family == own) return {};
  std::string name;
  syscalls::constants_called("domain")->append(name, family);
  return error("why.other_family", {{"family", name}, {"protocol", protocol}});
}

}  // namespace

Result<void> examine_connection(const Failure& failure, ByteView address) {
  const std::optional<Endpoint> peer = endpoint_in(address);
  if (!peer) return {};
  if (failure.is(ECONNREFUSED)) return explain_refusal_at(failure, *peer);
  Error cause;
  if (failure.is(ENETUNREACH))
    cause = peer->is_loopback() ? error("why.loopback_is_down") : error("why.no_route");
  if (failure.is(EHOSTUNREACH) || failure.is(ETIMEDOUT)) cause = error("why.no_answer");
  if (failure.is(EISCONN)) cause = error("why.already_connected");
  if (failure.is(EINPROGRESS)) cause = error("why.still_connecting");
  if (cause.name.empty()) return {};
  cause.fields.emplace_back("address", peer->text());
  return inferred(cause);
}

Result<void> examine_socket(Walker& walker) {
  const Failure& failure = walker.failure();
  if (!failure.is_call({__NR_bind, __NR_connect, __NR_sendto})) return {};
  const ByteView address = as_bytes(failure.content("addr").bytes);
  const std::optional<sa_family_t> family = read_at<sa_family_t>(address, 0);
  if (!family) return {};
  WEFT_TRY(check_address_form(failure, *family));
  if (family == AF_UNIX) return examine_local_socket(walker, address);
  if (!failure.is_call({__NR_bind})) return examine_connection(failure, address);
  const std::optional<Endpoint> wanted = endpoint_in(address);
  return wanted ? examine_bind(failure, *wanted) : Result<void>();
}

}  // namespace weft::why
