// One system call, and the record that stores it. A record needs no other to be understood.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "syscalls/table.h"
#include "trace/schema.h"

namespace weft::syscalls {

// The numbers are stored in trace files.
enum class Progress : uint8_t {
  returned = 0,
  unfinished = 1,  // it never returns, or had not when tracing ended
  waiting = 2,     // news of a call that is taking long; the call itself comes later
};

// What an argument points to; for a descriptor, the name of its file.
struct Content {
  trace::ValueStatus status = trace::ValueStatus::not_in_scope;
  std::string_view bytes;

  [[nodiscard]] bool is_present() const { return status <= trace::ValueStatus::truncated; }
  [[nodiscard]] bool is_truncated() const { return status == trace::ValueStatus::truncated; }

  template <typename T>
  [[nodiscard]] std::optional<T> as(size_t offset = 0) const {
    return read_at<T>(as_bytes(bytes), offset);
  }
};

struct Call {
  // The content of a result that is a descriptor.
  static constexpr size_t kResult = kMaxArguments;

  uint32_t number = 0;
  bool is_32_bit = false;  // then its number and arguments are those of another ABI
  Progress progress = Progress::returned;
  int64_t result = 0;
  std::optional<uint64_t> duration_ns;  // empty if its entry was not seen
  std::array<uint64_t, kMaxArguments> arguments{};
  std::array<Content, kMaxArguments + 1> contents;

  [[nodiscard]] const Signature* signature() const { return is_32_bit ? nullptr : signature_of(number); }
  [[nodiscard]] std::string name() const;
  // 0 unless it failed.
  [[nodiscard]] int error_number() const;
  [[nodiscard]] bool succeeded() const { return progress == Progress::returned && error_number() == 0; }
  [[nodiscard]] int32_t int_argument(size_t index) const { return static_cast<int32_t>(arguments[index]); }
};

// The names of the schemas of these records. They differ in how they are to be printed.
constexpr std::string_view kListedSchema = "calls";
constexpr std::string_view kTotalledSchema = "totals";

// Without its id, its probe and its name.
trace::Schema call_schema();
// Contents that find no room are cut.
void append_record(Bytes& records, const Call& call, uint64_t ticks, uint32_t schema);
// Its contents lie in `record`, which need not be trustworthy.
std::optional<Call> read_record(ByteView record);

}  // namespace weft::syscalls
