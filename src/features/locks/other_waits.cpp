#include "features/locks/other_waits.h"

#include <sys/syscall.h>

#include "features/locks/c_library.h"
#include "features/locks/x86_64/other_wait_work.h"

namespace weft::locks {

using codegen::WaitSite;

// The library's own futex calls serve its mutexes too, and joins, so there only some functions are watched.
std::vector<recording::SupportWork> other_wait_sites(const recording::LoadedImage& image) {
  const symbols::Module& module = image.module();
  std::vector<recording::SupportWork> sites;
  const auto add = [&](std::optional<FileAddress> address, WaitSite kind) {
    if (address) sites.push_back({*address, codegen::other_wait_work(kind)});
  };
  if (holds_c_library(image)) {
    add(module.find_symbol("syscall"), WaitSite::syscall_function);
    add(module.find_symbol("__lll_lock_wait_private"), WaitSite::library_lock_wait);
    add(module.find_symbol("sem_clockwait"), WaitSite::semaphore_wait);
    add(module.find_symbol("sem_timedwait"), WaitSite::semaphore_wait);
    // Musl's goes on to sem_timedwait.
    if (!is_musl_library(module)) add(module.find_symbol("sem_wait"), WaitSite::semaphore_wait);
  } else if (!module.file_name().starts_with("ld-")) {
    for (const patch::SystemCallSite& call :
         image.code->find_system_calls(std::array<uint32_t, 1>{SYS_futex}))
      add(call.instruction.end, WaitSite::after_futex_call);
  }
  return sites;
}

layout::OtherWaitCounts OtherWaits::total_with(std::span<const recording::ThreadArea> live) const {
  layout::OtherWaitCounts total = ended_;
  for (const recording::ThreadArea& thread : live) {
    const auto own =
        *read_at<layout::OtherWaitCounts>(thread.area, offsetof(layout::ThreadLocks, other_waits));
    for (size_t kind = 0; kind < total.size(); kind++) total[kind] += own[kind];
  }
  return total;
}

void OtherWaits::report(std::span<const recording::ThreadArea> live, trace::Summary& summary) const {
  constexpr std::array<std::string_view, std::tuple_size_v<layout::OtherWaitCounts>> kFields = {
      "on_futexes", "on_semaphores", "in_c_library"};
  const layout::OtherWaitCounts total = total_with(live);
  Error notice = error("locks.other_waits");
  uint64_t count = 0;
  for (size_t kind = 0; kind < total.size(); kind++) {
    const uint64_t waits = total[kind] - at_reset_[kind];
    if (waits != 0) notice.fields.emplace_back(kFields[kind], waits);
    count += waits;
  }
  if (count == 0) return;
  notice.fields.emplace_back("count", count);
  summary.probes.front().doubts.push_back(notice);
  summary.notices.push_back(std::move(notice));
}

}  // namespace weft::locks
