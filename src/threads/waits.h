// What a sleeping thread waits for, and who can give it that.
#pragma once

#include "capture/open_files.h"
#include "threads/reader.h"

namespace weft::threads {

struct Wait {
  enum class Kind : uint8_t {
    lock,
    file_lock,
    thread,
    child,
    condition,
    semaphore,
    futex,
    file,
    socket,
    pipe,
    connection,   // for a new one
    descriptors,  // any of several
    signal,
    sleep,
    call,    // any other
    kernel,  // outside any call, as in a page fault
  };

  Kind kind = Kind::kernel;
  std::vector<std::string> objects;  // several only for descriptors
  std::optional<pid_t> holder;       // a thread; for a file lock or a child, a process
  bool has_holder_ended = false;
  bool has_timeout = false;

  // Such as "lock quota_lock" or "sleep".
  [[nodiscard]] std::string text() const;
};

std::string_view name_of(Wait::Kind kind);

// Finding a holder, and what a poll waits for, takes more time.
enum class Detail : uint8_t { brief, full };

class WaitNamer {
 public:
  explicit WaitNamer(Detail detail) : detail_(detail) {}

  Wait wait_of(const Look& look, LiveCode& code);

 private:
  Wait on_descriptor(const process::SystemCall& call, uint64_t number);
  Wait on_any_of(const process::SystemCall& call);
  Wait on_file_lock(const process::SystemCall& call);

  Detail detail_;
  capture::ProcFiles files_;
};

}  // namespace weft::threads
