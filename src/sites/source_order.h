// Which lines of a function must run before and after which others, as far as its outline shows. If markers
// follow each other in another way, the compiler has dropped some of them, or merged two statements.
#pragma once

#include <map>
#include <vector>

#include "sites/outline.h"

namespace weft::sites {

class SourceOrder {
 public:
  // The outline must outlive this. `function` has the labels, and may be null.
  SourceOrder(const Outline& outline, const symbols::Die& function);

  // Those without which the flow cannot get from one line to the other, last first. Line 0 is the start.
  [[nodiscard]] std::vector<uint32_t> lines_before(uint32_t from, uint32_t to) const;
  // Those that follow `from` and are passed on the way to `to`, first first. Line 0 is the end.
  [[nodiscard]] std::vector<uint32_t> lines_after(uint32_t from, uint32_t to) const;
  // Whether the two are in different branches of one statement.
  [[nodiscard]] bool are_apart(uint32_t from, uint32_t to) const;

  // Each run of the line follows a run of this one. 0 is the function's start, and kEnd is unknown.
  [[nodiscard]] uint32_t dominator_of(uint32_t line) const { return links_.at(line).dominator; }
  // It comes after the line's statement, unless that jumps; 0 if none is known to.
  [[nodiscard]] uint32_t follower_of(uint32_t line) const { return links_.at(line).follower; }
  [[nodiscard]] bool has_label(uint32_t line) const;
  [[nodiscard]] size_t branches_of(uint32_t head) const;
  // The innermost statement that holds both; 0 is the function.
  [[nodiscard]] uint32_t around(uint32_t one, uint32_t other) const;

 private:
  struct Links {
    uint32_t dominator = Outline::kEnd;
    uint32_t follower = 0;
    bool is_only_from_head = false;  // it starts a branch of the dominator
  };

  void add_labels(const symbols::Die& function);
  void find_dominator(uint32_t line);
  void find_follower(uint32_t line);
  [[nodiscard]] bool flows_into(uint32_t first, uint32_t end, uint32_t line) const;

  const Outline& outline_;
  std::set<uint32_t> labels_;
  std::map<uint32_t, Links> links_;
};

}  // namespace weft::sites
