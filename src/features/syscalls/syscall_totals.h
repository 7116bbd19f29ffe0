// Adds up system calls by name and by file.
#pragma once

#include <string>
#include <unordered_map>

#include "outputs/view.h"
#include "syscalls/call.h"

namespace weft::syscalls {

class SyscallTotals {
 public:
  void add(const Call& call);
  // The most time first.
  [[nodiscard]] trace::Table by_call() const;
  [[nodiscard]] trace::Table by_file() const;

 private:
  struct OfCall {
    std::string name;
    uint64_t calls = 0;
    uint64_t errors = 0;
    uint64_t timed_calls = 0;
    uint64_t total_ns = 0;
    uint64_t max_ns = 0;
  };
  struct OfFile {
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
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void add_to_files(const Call& call, const Signature& signature);
  OfFile& charge_file(const Call& call, size_t content);

  std::unordered_map<uint64_t, OfCall> calls_;
  std::unordered_map<std::string, OfFile, NameHash, std::equal_to<>> files_;
};

std::unique_ptr<outputs::View> make_view();

}  // namespace weft::syscalls
