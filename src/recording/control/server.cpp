#include "recording/control/server.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <random>

namespace weft::recording {
namespace {

constexpr size_t kMostClients = 64;
constexpr ControlServer::ClientId kListener = 0;

// Descriptors beyond the first find no room, and the kernel closes them.
std::optional<ControlRequest> receive_request(int socket) {
  Bytes packet(kRequestHeaderSize + kLongestArgument);
  iovec content{packet.data(), packet.size()};
  alignas(cmsghdr) std::array<uint8_t, CMSG_SPACE(sizeof(int))> passed{};
  msghdr message{.msg_iov = &content,
                 .msg_iovlen = 1,
                 .msg_control = passed.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  ControlRequest request;
  const cmsghdr* rights = size >= 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int)))
    request.file = Descriptor(*read_at<int>(passed, CMSG_LEN(0)));
  if (size < static_cast<ssize_t>(kRequestHeaderSize) || (message.msg_flags & MSG_TRUNC) != 0)
    return std::nullopt;
  if (packet[0] > static_cast<uint8_t>(Verb::clear)) return std::nullopt;
  request.verb = Verb{packet[0]};
  request.json = (packet[1] & 1) != 0;
  if (const int entry = (packet[1] >> 1) - 1; entry >= 0 && entry <= static_cast<int>(patch::Entry::trap))
    request.entry = static_cast<patch::Entry>(entry);
  request.argument.assign(packet.begin() + kRequestHeaderSize, packet.begin() + size);
  return request;
}

}  // namespace

Result<ControlServer> ControlServer::listen(int32_t pid, bool follows_without_keeper) {
  ControlServer server;
  server.events_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!server.events_) return system_error("epoll_create1");
  server.listener_ = Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!server.listener_) return system_error("socket");
  const ControlAddress address{getpid(), pid, follows_without_keeper, std::random_device()()};
  WEFT_TRY(address.use(server.listener_.get(), bind));
  if (::listen(server.listener_.get(), SOMAXCONN) != 0) return system_error("listen");
  server.watch(server.listener_.get(), kListener, EPOLLIN);
  return server;
}

void ControlServer::watch(int socket, ClientId id, uint32_t events) const {
  epoll_event wanted{.events = events, .data = {.u64 = id}};
  epoll_ctl(events_.get(), events != 0 ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, socket, &wanted);
}

// One step only, so that the keeper gets its answers between any two requests.
void ControlServer::serve(const std::function<void(ClientId, ControlRequest)>& carry_out) {
  epoll_event ready{};
  if (epoll_wait(events_.get(), &ready, 1, 0) != 1) return;
  const ClientId id = ready.data.u64;
  if (id == kListener) return accept_clients();
  // One that has given up waiting must not have its way later.
  if ((ready.events & (EPOLLHUP | EPOLLERR)) != 0) return drop(id);
  Client& client = clients_.at(id);
  if (client.state == Client::State::reading) return send_rest(id);

  std::optional<ControlRequest> request = receive_request(client.socket.get());
  if (!request) return drop(id);
  client.state = Client::State::waiting;
  watch(client.socket.get(), id, 0);
  carry_out(id, std::move(*request));
}

// Strangers are sent away by the dozen, and the user's own come in one at a time: a crowd of them must not
// push out those whose requests have not been read yet.
void ControlServer::accept_clients() {
  for (size_t count = 0; count < kMostClients; count++) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return;
    const std::optional<ucred> peer = credentials_of_peer(socket.get());
    if (!peer || (peer->uid != 0 && peer->uid != geteuid()) || !make_room()) continue;
    watch(socket.get(), ++last_id_, EPOLLIN);
    clients_[last_id_].socket = std::move(socket);
    return;
  }
}

bool ControlServer::make_room() {
  if (clients_.size() < kMostClients) return true;
  const auto slowest = std::ranges::find_if(
      clients_, [](const auto& entry) { return entry.second.state != Client::State::waiting; });
  if (slowest == clients_.end()) return false;
  drop(slowest->first);
  return true;
}

void ControlServer::answer(ClientId id, const PrintedAnswer& printed) {
  Client& client = clients_.at(id);
  const AnswerHeader header{printed.has_failed ? 1U : 0U, static_cast<uint32_t>(printed.results.size()),
                            static_cast<uint32_t>(printed.notices.size())};
  for (const ByteView part : {bytes_of(header), as_bytes(printed.results), as_bytes(printed.notices)})
    append(client.answer, part);
  client.state = Client::State::reading;
  watch(client.socket.get(), id, EPOLLOUT);
  send_rest(id);
}

void ControlServer::send_rest(ClientId id) {
  Client& client = clients_.at(id);
  while (client.sent < client.answer.size()) {
    const size_t size = std::min(client.answer.size() - client.sent, kLargestAnswerPacket);
    if (send(client.socket.get(), &client.answer[client.sent], size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
      if (errno == EAGAIN) return;
      break;
    }
    client.sent += size;
  }
  drop(id);
}

// A keeper that was just forked may have the socket too, and then closing it would not end the watch.
void ControlServer::drop(ClientId id) {
  watch(clients_.at(id).socket.get(), id, 0);
  clients_.erase(id);
}

}  // namespace weft::recording
