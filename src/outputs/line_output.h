#pragma once

#include <string>

#include "error/result.h"

namespace weft::outputs {

// Buffers whole lines for a descriptor that the traced command may be writing to as well.
class LineOutput {
 public:
  explicit LineOutput(int descriptor);

  [[nodiscard]] bool wants_colour() const;
  // Append whole lines to it.
  std::string& buffer() { return buffer_; }
  void flush_if_full() {
    if (buffer_.size() >= kBufferSize) flush();
  }
  void flush();
  // The first failure. After it, lines are thrown away.
  [[nodiscard]] const Result<void>& status() const { return status_; }

 private:
  static constexpr size_t kBufferSize = 64 << 10;

  int descriptor_;
  bool is_terminal_;
  bool is_pipe_ = false;
  std::string buffer_;
  Result<void> status_;
};

}  // namespace weft::outputs
