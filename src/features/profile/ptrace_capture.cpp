#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "features/profile/ptrace_sampler.h"
#include "kernel/children.h"
#include "kernel/seizing.h"
#include "process/access.h"
#include "process/longest_pause.h"

namespace weft::profiling {
namespace {

class SamplerLink final : public Sampler {
 public:
  SamplerLink(pid_t sampler, Descriptor socket, uint64_t period_ns, bool follows)
      : sampler_(sampler), socket_(std::move(socket)), period_ns_(period_ns), follows_(follows) {}
  SamplerLink(const SamplerLink&) = delete;
  SamplerLink& operator=(const SamplerLink&) = delete;
  ~SamplerLink() override { waitpid(sampler_, nullptr, WNOHANG); }

  Result<void> await_start() {
    std::array<uint8_t, sizeof(int)> answer{};
    if (WEFT_TRY(read_fully(socket_.get(), answer)) != answer.size()) return error("profile.sampler_died");
    return {};
  }

  Result<bool> add_process(int32_t pid) override {
    if (process::tracer_of(pid) == sampler_) return false;
    WEFT_TRY(process::check_can_seize(pid));
    ask({SamplerRequest::Kind::add_process, pid});
    return true;
  }

  kernel::Source::Progress read(std::vector<Observation>& observations) override {
    if (has_ended_) return {UINT64_MAX};
    const ssize_t count = recv(socket_.get(), received_.data() + held_, received_.size() - held_,
                               is_stopped_ ? 0 : MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return {complete_until_ns_, is_stopped_};
    if (count <= 0) has_ended_ = has_died_ = true;
    ByteView rest(received_.data(), held_ + static_cast<size_t>(std::max<ssize_t>(count, 0)));
    while (const auto message = read_at<SamplerMessage>(rest, 0)) {
      const std::optional<ByteView> data = slice(rest, sizeof *message, message->size);
      if (!data) break;
      take(*message, *data, observations);
      rest = rest.subspan(sizeof *message + data->size());
    }
    held_ = rest.size();
    std::memmove(received_.data(), rest.data(), held_);
    return {complete_until_ns_, true};
  }

  void set_paused(bool paused) override {
    ask({paused ? SamplerRequest::Kind::pause : SamplerRequest::Kind::resume});
  }

  void stop() override {
    shutdown(socket_.get(), SHUT_WR);
    is_stopped_ = true;
  }

  [[nodiscard]] bool has_live_thread() const override { return !has_ended_; }
  [[nodiscard]] uint64_t lost() const override { return lost_; }
  [[nodiscard]] std::optional<uint64_t> unsampled_ns() const override { return unsampled_ns_; }

  void add_notices(std::vector<Error>& notices) const override {
    if (has_died_) notices.push_back(error("profile.sampler_died"));
    if (!follows_) kernel::note_children_left_out(notices, children_.seen + children_.unseen);
    if (children_.unseen != 0 || (children_.seen != 0 && !follows_))
      notices.push_back(error("profile.brief_children"));
  }

 private:
  using Kind = SamplerMessage::Kind;

  void ask(SamplerRequest request) const { send(socket_.get(), &request, sizeof request, MSG_NOSIGNAL); }

  void take(const SamplerMessage& message, ByteView data, std::vector<Observation>& observations) {
    complete_until_ns_ = message.time_ns;
    lost_ = message.lost;
    children_ = message.children;
    unsampled_ns_ = message.unsampled_ns;
    if (message.kind == Kind::end) has_ended_ = true;
    if (message.kind == Kind::end || message.kind == Kind::progress) return;
    auto& what = observations.emplace_back(Observation{message.time_ns, message.pid, message.tid}).what;
    if (message.kind == Kind::name) {
      what = Renamed{std::string(as_text(data))};
    } else if (message.kind == Kind::code || message.kind == Kind::deleted_code) {
      what = CodeMapped{{message.range, true, message.offset, message.device, message.inode,
                         std::string(as_text(data)), message.kind == Kind::deleted_code}};
    } else {
      what = RawSample{period_ns_,
                       {},
                       message.registers,
                       message.kind == Kind::sample_32_bit,
                       Bytes(data.data(), data.data() + data.size())};
    }
  }

  pid_t sampler_;
  Descriptor socket_;
  uint64_t period_ns_;
  bool follows_;
  ChildWatch::Counts children_;
  bool is_stopped_ = false;
  std::atomic<bool> has_ended_ = false;
  bool has_died_ = false;
  Bytes received_ = Bytes(4 * kStackCopySize);
  size_t held_ = 0;
  uint64_t complete_until_ns_ = 0;
  uint64_t lost_ = 0;
  uint64_t unsampled_ns_ = 0;
};

}  // namespace

Result<std::unique_ptr<Sampler>> sample_with_ptrace(uint64_t period_ns, Period period,
                                                    const kernel::SourceContext& context) {
  const std::vector<int32_t> pids = WEFT_TRY(kernel::processes_to_seize(context));
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return system_error("socketpair");
  Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  process::start_timing_pauses();
  const pid_t sampler = fork();
  if (sampler < 0) return system_error("fork");
  if (sampler == 0) run_sampler({pids, context.follow, context.selection, period_ns, period}, theirs.get());
  theirs = Descriptor();
  auto link = std::make_unique<SamplerLink>(sampler, std::move(ours), period_ns, context.follow);
  WEFT_TRY(link->await_start());
  return link;
}

}  // namespace weft::profiling
