// What the libraries that a process has unloaded still hold in it, until its room can be used again.
#pragma once

#include <deque>

#include "recording/probed_image.h"

namespace weft::recording {

class UnloadedCode {
 public:
  void add(const ProbedImage& image);
  // No probe finds it any more, but one may still be reading it.
  void add_table(RuntimeRange table) { rooms_.push_back(table); }

  [[nodiscard]] bool is_empty() const { return images_.empty(); }
  void add_to(layout::Plan& plan) const;
  // Once that plan is in the target.
  void release(CodeSpace& space);

 private:
  [[nodiscard]] size_t expired_handlers() const;

  std::vector<RuntimeRange> images_;
  std::vector<RuntimeRange> rooms_;
  // Of each image that had any, oldest first.
  std::deque<std::map<uint32_t, RuntimeRange>> handlers_;
};

}  // namespace weft::recording
