// Makes stacks of calls of which only the direct caller is known.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace weft::analysis {

class CallerPaths {
 public:
  using Function = uint32_t;
  using Path = std::vector<Function>;  // innermost first
  struct Arc {
    std::optional<Function> caller;
    Function callee = 0;
    uint64_t weight = 0;
  };
  using Visit = std::function<void(const Path& path, bool is_cut, uint64_t amount)>;

  CallerPaths(const std::vector<Arc>& arcs, size_t functions);

  // The arc's callers, for as long as each has had only one. Returns whether that is all of them.
  bool certain_path(const Arc& arc, Path& path) const;
  // Splits the amount among the paths that lead to the arc, by their weights, into no part less than `least`.
  void split(const Arc& arc, uint64_t amount, uint64_t least, const Visit& visit) const;

 private:
  void climb(Path& path, std::optional<Function> caller, uint64_t amount, uint64_t least,
             const Visit& visit) const;

  std::vector<std::vector<Arc>> callers_;  // the heaviest first, and not the function itself
  // Heavy arcs that form a tree, so that following them ends. None for a function that no root leads to.
  std::vector<std::optional<Arc>> way_out_;
};

}  // namespace weft::analysis
