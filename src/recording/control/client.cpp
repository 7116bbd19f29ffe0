#include "recording/control/client.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <set>
#include <sstream>
#include <thread>

#include "process/proc_files.h"

namespace weft::recording {
namespace {

constexpr int kAnswerTimeoutSeconds = 120;
// For a recording whose queue of connections is full.
constexpr int kConnectAttempts = 200;

// How a recording has to do with a process. The nearest counts.
enum class Relation : uint8_t { is_weft, is_target, is_followed };

class Family {
 public:
  explicit Family(const process::TaskStatus& status) : pid_(status.process) {
    if (const auto keeper = process::read_status(status.tracer)) tracers_parent_ = keeper->parent;
    for (std::optional ancestor = status; ancestor && ancestors_.insert(ancestor->parent).second;)
      ancestor = process::read_status(ancestor->parent);
    ancestors_.erase(0);
  }

  [[nodiscard]] std::optional<Relation> relation_to(const ControlAddress& address) const {
    if (address.weft_pid == pid_) return Relation::is_weft;
    if (address.pid == pid_) return Relation::is_target;
    if (address.weft_pid == tracers_parent_ ||
        (address.follows_without_keeper && ancestors_.contains(address.pid)))
      return Relation::is_followed;
    return std::nullopt;
  }

 private:
  int32_t pid_;
  std::optional<int32_t> tracers_parent_;
  std::set<int32_t> ancestors_;
};

// A connection that has been accepted is listed under its listener's name too.
Result<std::vector<ControlAddress>> listed_addresses() {
  std::istringstream lines(WEFT_TRY(read_file("/proc/net/unix")));
  std::set<std::array<uint32_t, 2>> seen;
  std::vector<ControlAddress> addresses;
  for (std::string line; std::getline(lines, line);) {
    const size_t name = line.find(" @");
    const std::optional address =
        name != std::string::npos ? ControlAddress::parse(line.substr(name + 2)) : std::nullopt;
    if (address && seen.insert({static_cast<uint32_t>(address->weft_pid), address->token}).second)
      addresses.push_back(*address);
  }
  return addresses;
}

struct Search {
  struct Found {
    // Anyone can claim to record a process of their own, so the caller's own recordings come first.
    std::pair<bool, Relation> distance;
    int32_t weft_pid = 0;
    Descriptor connection;
  };

  std::vector<Found> found;
  std::optional<uid_t> other_user;
  bool met_full_queue = false;
};

Result<Search> search_recordings(const process::TaskStatus& status) {
  const Family family(status);
  Search search;
  for (const ControlAddress& address : WEFT_TRY(listed_addresses())) {
    const std::optional<Relation> relation = family.relation_to(address);
    if (!relation) continue;
    Descriptor connection(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (const Result<void> connected = address.use(connection.get(), connect); !connected) {
      search.met_full_queue |= std::get<Errno>(*connected.error().find("errno")).number == EAGAIN;
      continue;
    }
    const std::optional<ucred> peer = credentials_of_peer(connection.get());
    if (!peer || peer->pid != address.weft_pid) continue;
    const bool is_owners = peer->uid == status.effective_uid;
    if (peer->uid == geteuid() || (geteuid() == 0 && is_owners)) {
      search.found.push_back({{peer->uid != geteuid(), *relation}, address.weft_pid, std::move(connection)});
    } else if (peer->uid == 0 || is_owners) {
      search.other_user = peer->uid;
    }
  }
  std::ranges::sort(search.found, {}, &Search::Found::distance);
  while (!search.found.empty() && search.found.back().distance != search.found.front().distance)
    search.found.pop_back();
  return search;
}

Result<void> send_request(int socket, ByteView packet, std::optional<int> file) {
  Bytes copy(packet.begin(), packet.end());
  iovec content{copy.data(), copy.size()};
  alignas(cmsghdr) std::array<uint8_t, CMSG_SPACE(sizeof(int))> passed{};
  msghdr message{.msg_iov = &content, .msg_iovlen = 1};
  if (file) {
    const cmsghdr rights{
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::ranges::copy(bytes_of(rights), passed.begin());
    std::ranges::copy(bytes_of(*file), passed.begin() + CMSG_LEN(0));
    message.msg_control = passed.data();
    message.msg_controllen = passed.size();
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL) >= 0 ? Result<void>() : error("control.no_answer");
}

Result<Bytes> receive_answer(int socket) {
  Bytes answer;
  Bytes packet(kLargestAnswerPacket);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(kAnswerTimeoutSeconds);
  while (answer.size() <= kLargestAnswer) {
    const ssize_t size = recv(socket, packet.data(), packet.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN)) break;
    if (std::chrono::steady_clock::now() > deadline)
      return error("control.timed_out", {{"seconds", kAnswerTimeoutSeconds}});
    if (size > 0) append(answer, ByteView(packet).first(static_cast<size_t>(size)));
    pollfd readable{socket, POLLIN, 0};
    poll(&readable, 1, 1000);
  }
  return answer;
}

}  // namespace

Result<Descriptor> connect_to_recording(int32_t pid) {
  WEFT_TRY(process::check_proc_is_own());
  const std::optional<process::TaskStatus> status = process::read_status(pid);
  if (!status) return error("target.no_such_process", {{"pid", pid}});
  Search search = WEFT_TRY(search_recordings(*status));
  for (int attempt = 1; attempt < kConnectAttempts && search.found.empty() && search.met_full_queue;
       attempt++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    search = WEFT_TRY(search_recordings(*status));
  }
  if (search.found.size() == 1) return std::move(search.found.front().connection);
  if (search.found.empty() && search.other_user)
    return error("control.other_user", {{"pid", pid}, {"user", *search.other_user}});
  if (search.found.empty()) return error("control.no_recording", {{"pid", pid}});
  std::vector<std::string> wefts;
  wefts.reserve(search.found.size());
  for (const Search::Found& found : search.found) wefts.push_back(std::to_string(found.weft_pid));
  return error("control.several_recordings", {{"pid", pid}, {"wefts", wefts}});
}

Result<PrintedAnswer> ask_recording(const Descriptor& connection, Verb verb, bool json,
                                    std::string_view argument, std::optional<int> file,
                                    std::optional<patch::Entry> entry) {
  if (argument.size() > kLongestArgument)
    return error("control.argument_too_long", {{"limit", kLongestArgument}});
  const int options = (json ? 1 : 0) | (entry ? static_cast<int>(*entry) + 1 : 0) << 1;
  Bytes packet = {static_cast<uint8_t>(verb), static_cast<uint8_t>(options)};
  append(packet, as_bytes(argument));
  WEFT_TRY(send_request(connection.get(), packet, file));
  const Bytes answer = WEFT_TRY(receive_answer(connection.get()));
  ByteReader reader(answer);
  const auto header = reader.read<AnswerHeader>();
  PrintedAnswer printed{header.has_failed != 0, std::string(as_text(reader.take(header.results_size))),
                        std::string(as_text(reader.take(header.notices_size)))};
  if (reader.failed()) return error("control.no_answer");
  return printed;
}

}  // namespace weft::recording
