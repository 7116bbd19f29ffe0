#include "recording/unloaded_code.h"

#include <algorithm>

namespace weft::recording {
namespace {

// A function can outlive its library, by a tail call of what unloads it, and its return must still be seen.
constexpr size_t kImagesThatKeepHandlers = 4;

}  // namespace

void UnloadedCode::add(const ProbedImage& image) {
  images_.push_back(image.loaded().range);
  ProbedImage::Holdings held = image.holdings();
  for (const auto& [id, code] : held.detours) rooms_.push_back(code);
  if (!held.handlers.empty()) handlers_.push_back(std::move(held.handlers));
}

size_t UnloadedCode::expired_handlers() const {
  return handlers_.size() - std::min(handlers_.size(), kImagesThatKeepHandlers);
}

void UnloadedCode::add_to(layout::Plan& plan) const {
  plan.unloaded = images_;
  for (size_t index = 0; index < expired_handlers(); index++) {
    for (const auto& [frame, code] : handlers_[index]) {
      plan.dropped_frames.push_back(frame);
      plan.removed_subroutines.push_back(code);
    }
  }
}

void UnloadedCode::release(CodeSpace& space) {
  images_.clear();
  for (const RuntimeRange room : std::exchange(rooms_, {})) space.release(room);
  for (; expired_handlers() != 0; handlers_.pop_front()) {
    for (const auto& [frame, code] : handlers_.front()) space.release(code);
  }
}

}  // namespace weft::recording
