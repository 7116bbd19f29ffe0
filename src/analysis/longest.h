#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace weft::analysis {

// Keeps the longest of a stream of things that have a `duration_ns`, in constant time for each.
template <typename Thing>
class Longest {
 public:
  explicit Longest(size_t most) : most_(most) {}

  // Ask first, since most are not worth making.
  [[nodiscard]] bool wants(uint64_t duration_ns) const { return !is_cut_ || duration_ns > shortest_ns_; }

  void add(Thing thing) {
    kept_.push_back(std::move(thing));
    if (kept_.size() >= 2 * most_) cut();
  }

  // The longest first.
  std::vector<Thing> take() {
    if (kept_.size() > most_) cut();
    std::ranges::stable_sort(kept_, std::greater(), &Thing::duration_ns);
    return std::move(kept_);
  }

  [[nodiscard]] bool is_cut() const { return is_cut_; }
  // Once it is cut, all that are longer are kept.
  [[nodiscard]] uint64_t shortest_ns() const { return shortest_ns_; }

 private:
  void cut() {
    const auto end = kept_.begin() + static_cast<ptrdiff_t>(most_);
    std::ranges::nth_element(kept_, end, std::greater(), &Thing::duration_ns);
    shortest_ns_ = end->duration_ns;
    kept_.erase(end, kept_.end());
    is_cut_ = true;
  }

  size_t most_;
  std::vector<Thing> kept_;
  bool is_cut_ = false;
  uint64_t shortest_ns_ = 0;
};

}  // namespace weft::analysis
