// A statement without code of its own has the address of whatever comes next. If jumps lead to that address,
// the line table does not say which of its markers they pass. The order of the lines mostly does.
#pragma once

#include <map>

#include "sites/outline.h"

namespace weft::sites {

class LabelFinder {
 public:
  using Node = MarkerGraph::Node;

  // In `graph`, jumps still lead to the first marker of each address.
  explicit LabelFinder(const MarkerGraph& graph) : graph_(graph) {}

  struct Shape {
    MarkerGraph::View view;
    Outline outline;
  };
  const Shape& shape_of(FunctionCode::SourceId source);

  // How many of the instruction's markers only the way from the instruction before it passes.
  size_t markers_before_label(Index index, const std::vector<Node>& markers);

 private:
  // One source function's markers at the address, and its last ones on the ways there.
  struct Junction {
    Index index = 0;
    const Shape* shape = nullptr;
    std::vector<Position> markers;
    std::vector<Position> falling;
    std::vector<Position> jumping;
    std::vector<Position> looping;  // those of `jumping` that close a loop
  };

  [[nodiscard]] std::vector<Position> last_markers(const Shape& shape, std::vector<Node> ways) const;
  [[nodiscard]] static size_t up_to_start_of_loop(const Junction& junction);
  [[nodiscard]] size_t ends_of_falling_block(const Junction& junction) const;
  [[nodiscard]] bool has_code_from(const Junction& junction, uint32_t line) const;

  const MarkerGraph& graph_;
  std::map<FunctionCode::SourceId, Shape> shapes_;
};

}  // namespace weft::sites
