#include "gdb/listener.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>
#include <sstream>

namespace weft::gdb {
namespace {

constexpr int kWaitingConnections = 8;

template <typename SocketAddress>
sockaddr* as_generic(SocketAddress& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

// The other end of a loopback connection is in the kernel's table too, with its owner. One that has been
// closed already is listed as root's, without an inode.
std::optional<uid_t> owner_of_tcp_peer(int connection) {
  sockaddr_in ours{};
  sockaddr_in theirs{};
  socklen_t size = sizeof ours;
  if (getsockname(connection, as_generic(ours), &size) != 0 ||
      getpeername(connection, as_generic(theirs), &size) != 0)
    return std::nullopt;
  const std::string ends = fmt::format(": {:08X}:{:04X} {:08X}:{:04X} ", theirs.sin_addr.s_addr,
                                       ntohs(theirs.sin_port), ours.sin_addr.s_addr, ntohs(ours.sin_port));
  const Result<std::string> table = read_file("/proc/self/net/tcp");
  const size_t found = table ? table->find(ends) : std::string::npos;
  if (found == std::string::npos) return std::nullopt;
  std::istringstream row(table->substr(found + ends.size(), 128));
  std::string skipped;
  uid_t owner = 0;
  uint64_t inode = 0;
  row >> skipped >> skipped >> skipped >> skipped >> owner >> skipped >> inode;
  return inode != 0 ? std::optional(owner) : std::nullopt;
}

std::optional<uid_t> owner_of_local_peer(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer.uid;
}

// A server that was killed leaves its socket behind.
bool is_abandoned_socket(sockaddr_un& address) {
  struct stat status {};
  if (lstat(address.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), as_generic(address), sizeof address) != 0 && errno == ECONNREFUSED;
}

Descriptor copy_of(int descriptor) {
  return Descriptor(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

}  // namespace

Result<std::unique_ptr<Listener>> Listener::open(const std::string& address) {
  std::unique_ptr<Listener> listener(new Listener(address));
  const size_t colon = address.rfind(':');
  if (listener->is_stdio()) {
    WEFT_TRY(listener->take_standard_streams());
  } else if (colon == std::string::npos || address.find('/') != std::string::npos) {
    WEFT_TRY(listener->listen_on_file());
  } else {
    const std::string host = address.substr(0, colon);
    if (!host.empty() && host != "localhost" && host != "127.0.0.1")
      return error("gdb.not_loopback", {{"host", host}});
    WEFT_TRY(listener->listen_on_port(std::string_view(address).substr(colon + 1)));
  }
  return listener;
}

Listener::~Listener() {
  if (owns_file_) unlink(address_.c_str());
}

Result<void> Listener::take_standard_streams() {
  standard_streams_ = {copy_of(STDIN_FILENO), copy_of(STDOUT_FILENO)};
  const Descriptor nothing = WEFT_TRY(Descriptor::open("/dev/null", O_RDONLY));
  if (dup2(nothing.get(), STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    return system_error("dup2");
  return {};
}

Result<void> Listener::listen_on_port(std::string_view digits) {
  uint16_t port = 0;
  const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), port);
  if (failure != std::errc() || end != digits.data() + digits.size())
    return error("gdb.bad_address", {{"address", address_}});
  socket_ = Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int yes = 1;
  setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  sockaddr_in local{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof local;
  if (bind(socket_.get(), as_generic(local), size) != 0 || listen(socket_.get(), kWaitingConnections) != 0 ||
      getsockname(socket_.get(), as_generic(local), &size) != 0) {
    return error("gdb.cannot_listen", {{"address", address_}, {"errno", Errno{errno}}});
  }
  address_ = fmt::format("127.0.0.1:{}", ntohs(local.sin_port));
  return {};
}

Result<void> Listener::listen_on_file() {
  sockaddr_un local{.sun_family = AF_UNIX};
  if (address_.empty() || address_.size() >= sizeof local.sun_path)
    return error("gdb.bad_address", {{"address", address_}});
  address_.copy(local.sun_path, address_.size());
  if (is_abandoned_socket(local)) unlink(local.sun_path);
  socket_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  fchmod(socket_.get(), S_IRUSR | S_IWUSR);  // the file gets this mode
  owns_file_ = bind(socket_.get(), as_generic(local), sizeof local) == 0;
  if (!owns_file_ || listen(socket_.get(), kWaitingConnections) != 0)
    return error("gdb.cannot_listen", {{"address", address_}, {"errno", Errno{errno}}});
  return {};
}

Result<std::optional<Listener::Streams>> Listener::accept() {
  if (is_stdio()) return std::exchange(standard_streams_, std::nullopt);
  Descriptor connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection) return std::optional<Streams>();
  const std::optional<uid_t> owner =
      owns_file_ ? owner_of_local_peer(connection.get()) : owner_of_tcp_peer(connection.get());
  if (!owner) return error("gdb.stranger_refused");
  if (*owner != 0 && *owner != geteuid()) return error("gdb.stranger_refused", {{"uid", *owner}});
  Descriptor output = copy_of(connection.get());
  return std::optional(Streams{std::move(connection), std::move(output)});
}

}  // namespace weft::gdb
