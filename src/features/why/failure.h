// One failed call with the scene of its thread: what the rules work from.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "capture/bpf/failure_report.h"
#include "error/result.h"
#include "syscalls/call.h"

namespace weft::why {

class Failure {
 public:
  // `changes` is null while the thread is held in its call. The head and the data must outlive this.
  Failure(const weft_failure_plans& plans, const weft_report_head& report, ByteView data,
          const weft_failure_state* changes);
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;

  [[nodiscard]] bool is(int number) const { return static_cast<int>(head.error) == number; }
  [[nodiscard]] bool is_call(std::initializer_list<uint32_t> numbers) const;
  [[nodiscard]] bool is_held() const { return changes_ == nullptr; }
  [[nodiscard]] int32_t tid() const { return head.call.tid; }

  // By its name in the table of calls. A call without it gives 0, or no content.
  [[nodiscard]] uint64_t argument(std::string_view name) const;
  [[nodiscard]] syscalls::Content content(std::string_view name) const;
  // A string argument, up to WEFT_PATH_LIMIT characters. Empty if it could not be read.
  [[nodiscard]] std::optional<std::string> text_at(size_t index) const;
  [[nodiscard]] ByteView part(size_t number) const;

  // From the top of the mount namespace down.
  [[nodiscard]] std::vector<std::string> names_of(size_t slot) const;
  // The path as the thread would write it, or else "pipe" or a socket's protocol.
  [[nodiscard]] std::string name_of(size_t slot) const;

  // In the thread's own user namespace, and over the whole machine.
  [[nodiscard]] bool has(int capability) const;
  [[nodiscard]] bool has_everywhere(int capability) const;
  [[nodiscard]] bool is_in_first_user_namespace() const;
  [[nodiscard]] uint64_t soft_limit(int resource) const { return scene.limits[resource].soft; }

  // When, after the call, a watched thread created a file of this name in some directory, or altered or
  // removed one.
  [[nodiscard]] std::optional<uint64_t> later_creation_of(std::string_view name) const;
  [[nodiscard]] std::optional<uint64_t> later_change_of(std::string_view name) const;
  // For a cause that rests on what was read after the call, of something that keeps no time of change.
  [[nodiscard]] Error seen_later(Error cause) const;

  const weft_report_head& head;
  const weft_scene& scene;
  const weft_failure_plan& plan;
  syscalls::Call call;
  std::vector<Error> notes;  // further records, which follow the cause

 private:
  [[nodiscard]] std::optional<size_t> index_of(std::string_view name) const;

  const weft_call_plan& copies_;
  ByteView data_;
  const weft_failure_state* changes_;
  std::array<std::string, WEFT_ROOT_FILE> descriptor_names_;
};

// A record without this mark is taken for observed.
Error inferred(Error cause);
Error unknown_cause();
bool is_unknown(const Error& cause);

// A field's number is signed, and an absent limit is the largest.
int64_t amount(uint64_t number);

// The number in a file such as /proc/sys/vm/max_map_count.
std::optional<int64_t> read_number(const std::string& path);
// The rest of the line that starts with `key`, in a file such as /proc/meminfo.
std::string_view value_in(std::string_view text, std::string_view key);
// 0 if `text` does not start with one.
uint64_t number_in(std::string_view text, int base = 10);
// `kind` is a name in /proc/PID/ns. 0 if the thread is gone.
uint32_t namespace_of(int32_t tid, std::string_view kind);

}  // namespace weft::why
