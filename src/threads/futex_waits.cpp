#include "threads/futex_waits.h"

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/text.h"

namespace weft::threads {
namespace {

using Kind = Wait::Kind;

constexpr size_t kFramesOfLibrary = 4;
// What the word of glibc's plain mutex holds while threads wait. Other kinds have the holder's id there.
constexpr uint32_t kContended = 2;

std::optional<uint64_t> id_in_own_namespace(pid_t task) {
  constexpr std::string_view kLabel = "\nNSpid:";
  const Result<std::string> status = read_file(process::proc_path(task, "status"));
  const size_t start = status ? status->find(kLabel) : std::string::npos;
  if (start == std::string::npos) return std::nullopt;
  const size_t last = status->find_last_of('\t', status->find('\n', start + 1));
  return std::strtoull(status->c_str() + last, nullptr, 10);
}

Wait held_by(const process::SystemCall& call, std::string name, uint32_t id_inside) {
  Wait wait{Kind::lock, {std::move(name)}};
  if (id_inside == 0) return wait;
  const bool is_private = (call.arguments[1] & FUTEX_PRIVATE_FLAG) != 0;
  const std::optional<pid_t> holder = id_outside(call.pid, id_inside);
  const std::optional<process::TaskStatus> status = holder ? process::read_status(*holder) : std::nullopt;
  const bool lives = status && !status->is_dead() && (!is_private || status->process == call.pid);
  // In a container, a thread of another process may hold it.
  wait.has_holder_ended = !lives && (holder || is_private);
  wait.holder = holder;
  return wait;
}

Wait on_mutex(const process::SystemCall& call, LiveCode& code) {
  const uint64_t word = call.arguments[0];
  const uint64_t command = call.arguments[1] & static_cast<uint32_t>(FUTEX_CMD_MASK);
  const bool inherits_priority = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
  uint32_t holder = call.read<uint32_t>(word).value_or(0) & FUTEX_TID_MASK;
  if (!inherits_priority && static_cast<uint32_t>(call.arguments[2]) == kContended) {
    holder = call.read<uint32_t>(word + offsetof(__pthread_mutex_s, __owner)).value_or(0);
  } else if (holder == EBUSY || holder == FUTEX_TID_MASK) {
    holder = 0;  // as in musl's plain mutex, which does not say
  }
  return held_by(call, code.name_of_object(word, sizeof(pthread_mutex_t)), holder);
}

// Only a writer is known.
Wait on_rwlock(const process::SystemCall& call, LiveCode& code, bool is_glibc) {
  using Lock = __pthread_rwlock_arch_t;
  const uint64_t word = call.arguments[0];
  const uint64_t lock =
      word % 8 != 0 ? word - offsetof(Lock, __writers_futex) : word - offsetof(Lock, __wrphase_futex);
  const bool is_known = is_glibc && static_cast<uint32_t>(call.arguments[2]) <= 3;
  return held_by(call, code.name_of_object(word, sizeof(pthread_rwlock_t)),
                 is_known ? call.read<uint32_t>(lock + offsetof(Lock, __cur_writer)).value_or(0) : 0);
}

// The kernel clears a word that holds a thread's id when that thread ends.
std::optional<Wait> on_thread(const process::SystemCall& call) {
  const auto expected = static_cast<uint32_t>(call.arguments[2]);
  const uint64_t operation = call.arguments[1] & ~uint64_t{FUTEX_CLOCK_REALTIME};
  // In glibc's control block of a thread, which starts with its own address.
  constexpr uint64_t kOffsetOfId = 0x2d0;
  const uint64_t block = call.arguments[0] - kOffsetOfId;
  if ((operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) || call.read<uint64_t>(block) != block)
    return std::nullopt;
  const std::optional<pid_t> thread = id_outside(call.pid, expected);
  return thread ? std::optional(Wait{Kind::thread, {std::to_string(*thread)}, thread}) : std::nullopt;
}

Wait by_functions(const process::SystemCall& call, std::span<const uint64_t> frames, LiveCode& code) {
  const uint64_t word = call.arguments[0];
  for (const uint64_t frame : frames.first(std::min(frames.size(), kFramesOfLibrary))) {
    const std::string_view function = code.symbol_at(frame);
    const auto has = [&](std::string_view part) { return function.find(part) != std::string_view::npos; };
    const bool is_glibc =
        code.module_at(frame) == "libc.so.6" || code.module_at(frame).starts_with("libpthread");
    if (has("pthread_mutex_")) return on_mutex(call, code);
    if (has("pthread_rwlock_")) return on_rwlock(call, code, is_glibc);
    if (has("lock_wait_private") || has("lock_contended") || has("read_contended") || has("write_contended"))
      return {Kind::lock, {code.name_of_object(word, sizeof(uint64_t))}};
    if (has("pthread_cond_") && has("wait")) {
      // It has been signalled, and takes its mutex again.
      const bool is_relocking = is_glibc && static_cast<uint32_t>(call.arguments[2]) == kContended &&
                                (call.arguments[1] & static_cast<uint32_t>(FUTEX_CMD_MASK)) == FUTEX_WAIT;
      if (is_relocking) return on_mutex(call, code);
      return {Kind::condition, {code.name_of_object(word, sizeof(pthread_cond_t))}};
    }
    if (has("sem_wait") || has("sem_timedwait") || has("sem_clockwait"))
      return {Kind::semaphore, {code.name_of_object(word, sizeof(sem_t))}};
  }
  return {Kind::futex, {code.name_of_object(word, sizeof(uint32_t))}};
}

}  // namespace

std::optional<pid_t> id_outside(pid_t pid, uint64_t id_inside, bool is_child) {
  if (id_inside > INT32_MAX) return std::nullopt;
  if (id_in_own_namespace(pid) == static_cast<uint64_t>(pid)) return static_cast<pid_t>(id_inside);
  for (const pid_t thread : process::list_threads(pid)) {
    for (const pid_t task : is_child ? process::list_children(pid, thread) : std::vector{thread}) {
      if (id_in_own_namespace(task) == id_inside) return task;
    }
  }
  return std::nullopt;
}

Wait wait_on_futex(const process::SystemCall& call, std::span<const uint64_t> frames, LiveCode& code) {
  std::optional<Wait> wait = on_thread(call);
  if (!wait) wait = by_functions(call, frames, code);
  wait->has_timeout = call.arguments[3] != 0;
  return *wait;
}

}  // namespace weft::threads
