#pragma once

#include <sys/types.h>

#include <deque>
#include <memory>

#include "process/channel.h"
#include "process/protocol.h"

namespace weft::process {

// The front end's hold on the keeper. To drop it makes the keeper restore and leave every target.
class KeeperLink {
 public:
  // Forks, so call it before any thread starts, and while the process is small.
  static Result<std::unique_ptr<KeeperLink>> start();
  // For a recording that needs no keeper. Its pid is 0, and nothing may be asked of it.
  static std::unique_ptr<KeeperLink> absent() {
    return std::unique_ptr<KeeperLink>(new KeeperLink(0, Descriptor()));
  }
  // Gives an absent one a keeper after all.
  Result<void> summon();
  KeeperLink(const KeeperLink&) = delete;
  KeeperLink& operator=(const KeeperLink&) = delete;
  ~KeeperLink();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // To poll for reports.
  [[nodiscard]] const Channel& channel() const { return channel_; }

  // Waits until the keeper has left every target and ended.
  void dismiss();

  [[nodiscard]] bool has_report_waiting() const { return !reports_.empty() || channel_.has_message(); }
  // Of those that came before a reply.
  [[nodiscard]] size_t reports_kept() const { return reports_.size(); }
  void tell(const Request& request);
  // Waits for the reply. Reports that come first are kept for next_report().
  Result<std::vector<uint64_t>> ask(const Request& request);
  // Does not wait. Fails once the keeper is gone and all that it said has been taken.
  Result<std::optional<Report>> next_report();

 private:
  KeeperLink(pid_t pid, Descriptor socket) : pid_(pid), channel_(std::move(socket)) {}

  std::optional<Report> receive();
  void await_activity() const;

  pid_t pid_;
  Channel channel_;
  std::deque<Report> reports_;
};

}  // namespace weft::process
