// Decides which failures a text explains, and counts the others.
#pragma once

#include <map>
#include <set>

#include "syscalls/failure_record.h"
#include "trace/table.h"

namespace weft::why {

class Repeats {
 public:
  // False if it has been explained, or `most_alike` that differ only in a file of the same folder have.
  bool is_news(const syscalls::FailedCall& failed, size_t most_alike);
  // The failures that were not news, the most frequent first.
  [[nodiscard]] trace::Table table() const;

 private:
  struct Group {
    std::set<std::string> explained;
    std::string first_cause;
    uint64_t repeats = 0;
    bool has_others = false;  // among the repeats
  };
  // The call, the error and the cause's name.
  using Kind = std::tuple<std::string, int, std::string>;

  std::map<Kind, std::map<std::string, Group>> groups_;  // by folder
};

}  // namespace weft::why
