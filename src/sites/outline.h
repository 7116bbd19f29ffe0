// The shape of a source function, as far as the positions of its statements show it. The source itself is not
// at hand, so nesting is told from the columns at which lines start, and from where the flow goes.
#pragma once

#include <map>
#include <set>

#include "sites/marker_graph.h"

namespace weft::sites {

class Outline {
 public:
  static constexpr uint32_t kEnd = UINT32_MAX;

  struct Line {
    uint32_t column = UINT32_MAX;  // of its first marker
    uint32_t last_column = 0;
    bool has_code = false;
    bool branches = false;
    bool works = false;  // it calls or stores, so it is not left out where it runs

    std::set<uint32_t> earlier;   // the lines above from which the flow is seen to start it
    std::set<uint32_t> next;      // the lines that are seen to follow it; 0 is the function's end
    uint32_t last_returning = 0;  // the last line from which the flow comes back to it
    bool returns_to_later_part = false;
    bool is_in_machine_loop = false;

    uint32_t indent = 0;
    uint32_t parent = 0;   // the line whose statement encloses it
    uint32_t end = kEnd;   // the first line after its statement
    uint32_t else_of = 0;  // the `if`, when it is on the line of that one's `else`
    bool heads_loop = false;
    bool lacks_keyword = false;  // it heads a loop, and starts at the condition
    bool is_floating = false;    // it starts far to the right, as after a `case`, so only the flow places it

    [[nodiscard]] bool has_several_statements() const { return last_column != column; }
  };
  using Lines = std::map<uint32_t, Line>;

  // Of the views of one source function.
  explicit Outline(std::span<const MarkerGraph::View> views);

  [[nodiscard]] const Lines& lines() const { return lines_; }
  [[nodiscard]] bool has(uint32_t line) const { return lines_.contains(line); }
  const Line& operator[](uint32_t line) const { return lines_.at(line); }
  [[nodiscard]] bool starts_line(Position position) const {
    return has(position.line) && lines_.at(position.line).column == position.column;
  }
  // These give 0 or kEnd if there is none.
  [[nodiscard]] uint32_t before(uint32_t line) const;
  [[nodiscard]] uint32_t after(uint32_t line) const;

  // Line 0 stands for the function.
  [[nodiscard]] bool encloses(uint32_t head, uint32_t line) const {
    return line > head && (head == 0 || line < lines_.at(head).end);
  }
  [[nodiscard]] bool has_body(uint32_t line) const { return after(line) != lines_.at(line).end; }
  // One statement that encloses none and decides nothing.
  [[nodiscard]] bool is_plain(uint32_t line) const;

 private:
  void add_code(const MarkerGraph::View& view);
  void add_steps(const MarkerGraph::View& view);

  Lines lines_;
};

}  // namespace weft::sites
