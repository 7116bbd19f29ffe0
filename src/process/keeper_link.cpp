#include "process/keeper_link.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process/keeper.h"
#include "process/lingering.h"
#include "process/longest_pause.h"

namespace weft::process {

Result<std::unique_ptr<KeeperLink>> KeeperLink::start() {
  std::unique_ptr<KeeperLink> link = absent();
  WEFT_TRY(link->summon());
  return link;
}

Result<void> KeeperLink::summon() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return system_error("socketpair");
  Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  const pid_t front_end = getpid();
  start_timing_pauses();
  const pid_t keeper = fork();
  if (keeper < 0) return system_error("fork");
  if (keeper == 0) become_keeper(std::move(theirs), front_end);
  pid_ = keeper;
  channel_ = Channel(std::move(ours));
  reports_.clear();
  return {};
}

KeeperLink::~KeeperLink() { dismiss(); }

void KeeperLink::dismiss() {
  if (pid_ == 0) return;
  channel_.stop_sending();
  await_exit_or_lingering(pid_);
  pid_ = 0;
}

void KeeperLink::tell(const Request& request) { channel_.send(encode(request)); }

std::optional<Report> KeeperLink::receive() {
  std::optional<Bytes> message = channel_.take_message();
  if (!message) {
    channel_.exchange();
    message = channel_.take_message();
  }
  if (!message) return std::nullopt;
  Report report;
  decode(*message, report);
  return report;
}

void KeeperLink::await_activity() const {
  pollfd source{channel_.descriptor(), channel_.events(), 0};
  poll(&source, 1, -1);
}

Result<std::vector<uint64_t>> KeeperLink::ask(const Request& request) {
  tell(request);
  while (true) {
    std::optional<Report> report = receive();
    if (!report) {
      if (channel_.closed()) return error("keeper.died");
      await_activity();
    } else if (auto* reply = std::get_if<Reply>(&*report)) {
      if (reply->failure) return *reply->failure;
      return std::move(reply->values);
    } else {
      reports_.push_back(std::move(*report));
    }
  }
}

Result<std::optional<Report>> KeeperLink::next_report() {
  if (!reports_.empty()) {
    std::optional<Report> report = std::move(reports_.front());
    reports_.pop_front();
    return report;
  }
  std::optional<Report> report = receive();
  if (!report && channel_.closed()) return error("keeper.died");
  return report;
}

}  // namespace weft::process
