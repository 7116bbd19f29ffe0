// The shape of a source function, as far as the positions of its statements show it. The source itself is not
// at hand, so nesting is told from the columns at which lines start.
#pragma once

#include <map>
#include <set>

#include "sites/marker_graph.h"

namespace weft::sites {

class Outline {
 public:
  struct Line {
    uint32_t column = UINT32_MAX;  // of its first statement
    uint32_t indent = 0;           // the same, but for a loop that has lost the marker of its keyword
    bool has_several_statements = false;
    bool branches = false;
    bool heads_loop = false;
    // The last line from which the flow comes back to it.
    uint32_t last_returning = 0;
    bool returns_to_later_part = false;
    bool is_in_machine_loop = false;
    std::set<uint32_t> next;  // the lines that are seen to follow it; 0 is the function's end

    [[nodiscard]] bool lacks_keyword() const { return indent != column; }
  };
  static constexpr uint32_t kEnd = UINT32_MAX;

  // The statements and the branches of one real function.
  void add_code(const MarkerGraph::View& view);
  // After all code.
  void add_steps(const MarkerGraph::View& view);
  // After all steps.
  void find_loops();
  void add_labels(const symbols::Die& function);

  [[nodiscard]] bool has(uint32_t line) const { return lines_.contains(line); }
  const Line& operator[](uint32_t line) const { return lines_.at(line); }
  [[nodiscard]] bool starts_line(Position position) const {
    return has(position.line) && lines_.at(position.line).column == position.column;
  }
  // These give 0 or kEnd if there is none.
  [[nodiscard]] uint32_t before(uint32_t line) const;
  [[nodiscard]] uint32_t after(uint32_t line) const;
  [[nodiscard]] uint32_t parent_of(uint32_t line) const;
  [[nodiscard]] uint32_t after_statement(uint32_t line) const;  // past those that it encloses
  [[nodiscard]] uint32_t after_block(uint32_t line) const;      // or from the next label on

  [[nodiscard]] bool has_label_in(uint32_t after, uint32_t last) const;
  // One statement that encloses none and decides nothing.
  [[nodiscard]] bool is_plain(uint32_t line) const;

 private:
  void find_loop(uint32_t line);

  std::map<uint32_t, Line> lines_;
  std::set<uint32_t> labels_;
};

}  // namespace weft::sites
