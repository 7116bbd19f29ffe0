#include "recording/collector/thread_names.h"

#include "process/proc_files.h"

namespace weft::recording {
namespace {

// A recording can see threads come and go for months.
constexpr size_t kMostThreadNames = 1 << 16;

}  // namespace

void ThreadNames::note_last(trace::ThreadName last) {
  if (last_names_.size() == kMostThreadNames) last_names_.clear();
  last_names_[{last.pid, last.tid}] = std::move(last.name);
}

std::string ThreadNames::name_of(int32_t pid, int32_t tid) const {
  if (std::string name = process::read_thread_name(pid, tid); !name.empty()) return name;
  if (const auto last = last_names_.find({pid, tid}); last != last_names_.end()) return last->second;
  return ask_kernel_ ? ask_kernel_(tid) : "";
}

Result<void> NamingSink::accept(const trace::Item& item) {
  const auto* events = std::get_if<trace::Events>(&item);
  if (events != nullptr && events->tid != 0 && !given_.contains({events->pid, events->tid})) {
    if (given_.size() == kMostThreadNames) {
      WEFT_TRY(update_all());
      given_.clear();
    }
    given_.try_emplace({events->pid, events->tid});
    WEFT_TRY(update(events->pid, events->tid));
  }
  return next_.accept(item);
}

Result<void> NamingSink::update(int32_t pid, int32_t tid) {
  const auto given = given_.find({pid, tid});
  if (given == given_.end()) return {};
  std::string name = names_.name_of(pid, tid);
  if (name.empty() || name == given->second) return {};
  given->second = name;
  return next_.accept(trace::ThreadName{pid, tid, std::move(name)});
}

Result<void> NamingSink::update_all() {
  for (const auto& [thread, name] : given_) WEFT_TRY(update(thread.first, thread.second));
  return {};
}

}  // namespace weft::recording
