// Which system calls the user wants.
#pragma once

#include <string>
#include <vector>

#include "error/result.h"
#include "syscalls/call.h"
#include "syscalls/filters.h"

namespace weft::capture {

class Selection {
 public:
  static Result<Selection> parse(const syscalls::Filters& filters);

  // Null stands for the calls that are not in the table.
  [[nodiscard]] bool wants(const syscalls::Signature* signature) const {
    return signature != nullptr ? wanted_[signature->number] : wants_unknown_;
  }
  [[nodiscard]] bool failed_only() const { return failed_only_; }
  [[nodiscard]] bool has_paths() const { return !paths_.empty(); }
  [[nodiscard]] bool wants_path(std::string_view path) const;

 private:
  Result<void> mark(const std::string& word, bool wanted);
  Result<void> add_path(const std::string& path);

  std::vector<bool> wanted_;
  bool wants_unknown_ = true;
  bool failed_only_ = false;
  std::vector<std::string> paths_;
};

}  // namespace weft::capture
