#pragma once

#include <string>
#include <utility>

#include "base/bytes.h"
#include "error/result.h"

namespace weft {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  // Adds O_CLOEXEC to `flags`.
  static Result<Descriptor> open(const std::string& path, int flags, unsigned mode = 0666);

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

Result<void> write_all(int descriptor, ByteView bytes);

// Fills `buffer` unless the input ends first, and returns how much it read.
Result<size_t> read_fully(int descriptor, std::span<uint8_t> buffer);

// Reads to the end, so it works on /proc files and pipes, which have no size.
Result<std::string> read_file(const std::string& path, size_t limit = size_t{1} << 28);

}  // namespace weft
