#include "recording/admission.h"

#include <unistd.h>

#include <algorithm>

#include "process/access.h"
#include "process/proc_files.h"
#include "symbols/elf/debug_server.h"

namespace weft::recording {
namespace {

constexpr size_t kMostRefusalsTold = 5;

}  // namespace

Result<std::vector<int32_t>> Admission::find_first() {
  const process::Selection& selection = options_.selection;
  std::vector<int32_t> pids;
  for (const int32_t pid : roster_.take_new_members()) {
    if (process::read_status(pid)) {
      pids.push_back(pid);
      note_container(pid);
    } else if (!selection.has_patterns()) {
      note_refusal(0, process::explain_refusal(pid));
    }
  }
  if (pids.empty() && first_refusal_) return *first_refusal_;
  if (pids.empty() && selection.has_patterns() && !selection.waits) return selection.explain_no_match();
  if (!selection.takes_descendants) note_earlier_children(pids);
  return pids;
}

void Admission::note_container(int32_t pid) {
  const pid_t inside = process::read_status(pid).value_or(process::TaskStatus{}).process_inside;
  if (inside != 0 && inside != pid)
    context_.omissions.add_notice(error("recording.in_container", {{"pid", pid}, {"container_pid", inside}}));
}

void Admission::note_earlier_children(std::span<const int32_t> pids) {
  size_t count = 0;
  for (const int32_t pid : pids) {
    for (const pid_t thread : process::list_threads(pid)) {
      for (const pid_t child : process::list_children(pid, thread))
        count += child != getpid() && !roster_.knows(child) && !options_.selection.matches(child) &&
                         !process::is_dying(child)
                     ? 1U
                     : 0U;
    }
  }
  if (count != 0) context_.omissions.add_notice(error("recording.earlier_children", {{"children", count}}));
}

Result<void> Admission::check_probes(std::vector<int32_t>& pids) {
  if (options_.has_one_process()) return {};
  std::map<int32_t, std::vector<LoadedImage>> images;
  std::optional<int32_t> leader;
  for (const lang::Probe& probe : options_.probes) {
    if (!probe.location.runs_in_process() || (probe.is_built_in && options_.instrument->finds_functions()))
      continue;
    std::vector<const LoadedImage*> searched;
    std::optional<Error> failure;
    const auto has_it = [&](int32_t pid) {
      const auto [known, is_new] = images.try_emplace(pid);
      if (is_new) {
        if (Result<std::vector<LoadedImage>> found = context_.finder.images_of(pid))
          known->second = std::move(*found);
      }
      std::vector<const LoadedImage*> own;
      for (const LoadedImage& image : known->second) own.push_back(&image);
      own = images_for(probe.location, own);
      const Result<std::vector<Match>> matches = context_.resolver.find(probe, own);
      if (!matches && !failure) failure = matches.error();
      if (searched.empty()) searched = own;
      return matches && !matches->empty();
    };
    if (const auto found = std::ranges::find_if(pids, has_it); found != pids.end()) {
      leader = leader.value_or(*found);
    } else if (failure) {
      return *failure;
    } else if (std::ranges::any_of(images, [](const auto& it) { return !it.second.empty(); })) {
      WEFT_TRY(handle_no_match(options_, probe.location, searched));
    }
  }
  std::ranges::stable_partition(pids, [&](int32_t pid) { return pid == leader; });
  return {};
}

// Every library is searched for some probes, and may be in a stack or catch an exception.
void Admission::fetch_debug_files(std::span<const int32_t> pids) {
  const auto is_wanted = [&](const LoadedImage& image) {
    const auto reaches_it = [&](const lang::Probe& probe) {
      const lang::Location& location = probe.location;
      return location.module.empty() || probe.needs.symbols || location.at_return ||
             symbols::module_matches(image.module(), location.module);
    };
    return image.image.is_executable || options_.flight || std::ranges::any_of(options_.probes, reaches_it);
  };
  for (const int32_t pid : symbols::may_download() ? pids : std::span<const int32_t>()) {
    const Result<std::vector<LoadedImage>> images = context_.finder.images_of(pid);
    for (const LoadedImage& image : images ? *images : std::vector<LoadedImage>()) {
      if (is_wanted(image)) image.module().fetch_debug_files();
    }
  }
}

std::vector<int32_t> Admission::find_missed() {
  return options_.follow ? roster_.take_new_members() : std::vector<int32_t>();
}

std::vector<int32_t> Admission::find_newcomers() {
  std::vector<int32_t> pids = roster_.take_newcomers();
  for (const int32_t pid : pids) {
    const pid_t parent = process::read_status(pid).value_or(process::TaskStatus{}).parent;
    const bool is_heir = roster_.knows(parent) && std::ranges::count(pids, parent) == 0;
    if (!is_heir && !process::is_weft(process::tracer_of(pid))) {
      context_.omissions.add_late_process();
      found_late_.push_back(pid);
    }
    note_container(pid);
  }
  return pids;
}

void Admission::announce_newcomers() {
  for (const int32_t pid : std::exchange(found_late_, {})) {
    if (++announced_ <= kMostAnnounced) options_.notify(error("recording.found", {{"pid", pid}}));
  }
}

bool Admission::can_do_without(const Error& failure) const {
  return options_.command.empty() && !options_.has_one_process() && failure.name.starts_with("target.");
}

void Admission::note_refusal(int32_t pid, Error cause) {
  if (!first_refusal_) first_refusal_ = cause;
  if (pid != 0 && process::is_dying(pid)) return;
  context_.omissions.add_refusal(cause);
  if (++refusals_ > kMostRefusalsTold) return;
  untold_ ? untold_->push_back(std::move(cause)) : options_.notify(cause);
}

void Admission::start_telling() {
  for (const Error& cause : std::exchange(untold_, std::nullopt).value_or(std::vector<Error>()))
    options_.notify(cause);
}

}  // namespace weft::recording
