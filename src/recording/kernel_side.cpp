#include "recording/kernel_side.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "process/proc_files.h"

namespace weft::recording {
namespace {

constexpr uint64_t kFollowingCheckNs = 10'000'000;

Descriptor open_process(int32_t pid) { return Descriptor(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

bool is_running(const Descriptor& process) {
  pollfd end{process.get(), POLLIN, 0};
  return process && poll(&end, 1, 0) <= 0;
}

// A flight recorder's --buffer is the length of its history, and it polls the sources seldom.
std::optional<uint64_t> source_buffer_size(const Options& options) {
  return options.flight && options.ring_size < layout::kDefaultRingSize ? std::nullopt : options.ring_size;
}

std::vector<uint32_t> probes_with_facts(const Options& options) {
  std::vector<uint32_t> ids;
  for (uint32_t id = 1; id <= options.probes.size(); id++) {
    if (options.probes[id - 1].needs.kernel_facts) ids.push_back(id);
  }
  return ids;
}

}  // namespace

Result<void> KernelSide::prepare(std::vector<int32_t> pids, lang::Compiler& compiler,
                                 std::optional<layout::SlotGeometry> slots) {
  pids_ = {pids.begin(), pids.end()};
  if (!pids.empty() && !options_.sources.empty()) {
    if (pids_.contains(getpid())) return error("kernel.target_is_weft");
    awaited_ = open_process(pids.front());
    if (!awaited_ && options_.has_one_process()) return system_error("pidfd_open");
  }
  const kernel::SourceContext context{
      {pids, options_.all_processes, !options_.command.empty(), options_.follow,
       [this](int32_t pid, Error cause) { return leave_out(pid, std::move(cause)); }},
      options_.selection,
      source_buffer_size(options_),
      [this] { return filter(); },
      compiler,
      [this] { return next_schema_id_++; },
      options_.notify,
      slots,
      options_.shows_kernel_facts ? &views_ : nullptr,
      probes_with_facts(options_)};
  for (const kernel::SourceMaker& make : options_.sources) sources_.push_back(WEFT_TRY(make(context)));
  if (filter_ && context.is_launched) filter_->watch_from_exec(pids.front());
  context_.emplace(context);
  context_->is_launched = false;
  context_->views = nullptr;
  return {};
}

Result<void> KernelSide::leave_out(int32_t pid, Error cause) {
  const std::lock_guard lock(refusals_mutex_);
  if (!refused_.insert(pid).second) return {};
  if (!has_started_ && !options_.selection.waits && refused_.size() >= pids_.size()) return cause;
  if (!process::is_dying(pid)) refusals_.push_back(std::move(cause));
  return {};
}

bool KernelSide::has_refused(int32_t pid) {
  const std::lock_guard lock(refusals_mutex_);
  return refused_.contains(pid);
}

std::vector<Error> KernelSide::take_refusals() {
  const std::lock_guard lock(refusals_mutex_);
  return std::exchange(refusals_, {});
}

std::function<void()> KernelSide::add_process(int32_t pid) {
  const bool is_known = filter_ ? filter_->watches(pid) : pids_.contains(pid);
  if (is_known || sources_.empty()) return {};
  std::erase_if(pids_, process::is_dying);
  pids_.insert(pid);
  if (filter_) filter_->watch(pid);
  return [this, pid, all = sources()] {
    for (kernel::Source* source : all) {
      if (const Result<void> added = source->add_process(pid); !added)
        std::ignore = leave_out(pid, added.error());
    }
  };
}

Result<std::unique_ptr<kernel::Source>> KernelSide::make_late(const kernel::SourceMaker& make,
                                                              std::span<const int32_t> pids) {
  const bool had_filter = filter_ != nullptr;
  context_->pids.assign(pids.begin(), pids.end());
  Result<std::unique_ptr<kernel::Source>> source = make(*context_);
  if (had_filter || !filter_) return source;
  if (!source) {
    filter_.reset();
  } else if (options_.all_processes) {
    filter_->watch_all_but_weft();
  } else {
    for (const int32_t pid : pids) filter_->watch(pid);
  }
  return source;
}

kernel::Source* KernelSide::keep(std::unique_ptr<kernel::Source> source) {
  return sources_.emplace_back(std::move(source)).get();
}

Result<kernel::ProcessFilter*> KernelSide::filter() {
  const process::Selection& selection = options_.selection;
  const auto only_names =
      selection.is_only_by_name() ? std::span(selection.names) : std::span<const std::string>();
  if (!filter_) filter_ = WEFT_TRY(kernel::ProcessFilter::create(options_.follow, only_names));
  has_filter_ = true;
  return filter_.get();
}

void KernelSide::start() {
  has_started_ = true;
  if (!filter_ || !options_.command.empty()) return;
  if (options_.all_processes) {
    filter_->watch_all_but_weft();
  } else {
    for (const int32_t pid : pids_) filter_->watch(pid);
  }
}

std::vector<kernel::Source*> KernelSide::sources() const {
  std::vector<kernel::Source*> sources;
  sources.reserve(sources_.size());
  for (const std::unique_ptr<kernel::Source>& source : sources_) sources.push_back(source.get());
  return sources;
}

bool KernelSide::has_live_target() {
  return options_.all_processes || is_running(awaited_) || await_another() || a_source_follows();
}

// One may start a child and end while the list is being tried, so only a list that stays the same counts.
bool KernelSide::await_another() {
  awaited_ = Descriptor();
  for (std::vector<int32_t> tried;;) {
    std::vector<int32_t> watched = filter_ && options_.follow ? filter_->watched() : live_pids();
    if (watched == tried) return false;
    for (const int32_t pid : watched) {
      Descriptor process = open_process(pid);
      if (!is_running(process)) continue;
      awaited_ = std::move(process);
      return true;
    }
    tried = std::move(watched);
  }
}

std::vector<int32_t> KernelSide::live_pids() {
  const std::lock_guard lock(refusals_mutex_);
  std::erase_if(pids_, [&](int32_t pid) { return refused_.contains(pid) || !is_running(open_process(pid)); });
  return {pids_.begin(), pids_.end()};
}

bool KernelSide::a_source_follows() const {
  return std::ranges::any_of(sources_, [](const auto& source) { return source->is_following(); });
}

std::optional<uint64_t> KernelSide::deadline() const {
  if (awaited_ || options_.all_processes || options_.selection.waits) return std::nullopt;
  return monotonic_ns() + kFollowingCheckNs;
}

}  // namespace weft::recording
