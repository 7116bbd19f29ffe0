// The steps from each marker of one source function to the next ones, in all its copies.
#pragma once

#include <map>
#include <vector>

#include "sites/marker_graph.h"

namespace weft::sites {

struct Step {
  // Beside the positions of statements.
  static constexpr Position kOutside{0, 0};
  static constexpr Position kHeader{0, 1};
  static constexpr Position kUnwinder{0, 2};

  const MarkerGraph::View* view = nullptr;
  MarkerGraph::Node from_node = 0;
  MarkerGraph::Node to_node = 0;
  Position from;
  Position to;

  friend bool operator==(const Step&, const Step&) = default;

  [[nodiscard]] bool stays_in_machine_loop() const;
  // The rest of a function that GCC has split holds the markers that the step lacks.
  [[nodiscard]] bool calls_part() const;
};
using Steps = std::span<const Step>;

class MarkerSteps {
 public:
  // The views must outlive this.
  explicit MarkerSteps(std::span<const MarkerGraph::View> views);

  // For each marker of the line, its steps. Line 0 has the headers.
  using ByMarker = std::vector<std::vector<Step>>;
  [[nodiscard]] const ByMarker& from(uint32_t line) const { return at(from_, line); }
  [[nodiscard]] const ByMarker& to(uint32_t line) const { return at(to_, line); }

 private:
  static const ByMarker& at(const std::map<uint32_t, ByMarker>& steps, uint32_t line);

  std::map<uint32_t, ByMarker> from_;
  std::map<uint32_t, ByMarker> to_;
};

}  // namespace weft::sites
