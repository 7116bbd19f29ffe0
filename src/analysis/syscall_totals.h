// Adds up system calls by name and by file.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "syscalls/call.h"

namespace weft::analysis {

struct CallTotals {
  std::string name;
  uint64_t calls = 0;
  uint64_t errors = 0;
  uint64_t timed_calls = 0;
  uint64_t total_ns = 0;
  uint64_t max_ns = 0;
};

struct FileTotals {
  std::string name;
  uint64_t calls = 0;
  uint64_t errors = 0;
  uint64_t opens = 0;
  uint64_t reads = 0;
  uint64_t bytes_read = 0;
  uint64_t writes = 0;
  uint64_t bytes_written = 0;
  uint64_t syncs = 0;
  uint64_t total_ns = 0;
};

class SyscallTotals {
 public:
  // Files beyond these share the row kOtherFiles.
  static constexpr size_t kMaxFiles = 200'000;
  static constexpr std::string_view kOtherFiles = "(other files)";
  static constexpr std::string_view kUnknownFiles = "(unknown files)";

  void add(const syscalls::Call& call);
  // The most time first.
  [[nodiscard]] std::vector<CallTotals> by_call() const;
  [[nodiscard]] std::vector<FileTotals> by_file() const;

 private:
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void add_to_files(const syscalls::Call& call, const syscalls::Signature& signature);
  FileTotals& charge_file(const syscalls::Call& call, size_t content);

  std::unordered_map<uint64_t, CallTotals> calls_;
  std::unordered_map<std::string, FileTotals, NameHash, std::equal_to<>> files_;
};

}  // namespace weft::analysis
