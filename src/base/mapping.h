#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "error/result.h"

namespace weft {

// Owns a mapping in this process.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  static Result<Mapping> shared(int descriptor, uint64_t offset, size_t size);
  static Result<Mapping> anonymous(size_t size);
  static Result<Mapping> copy_on_write(int descriptor, size_t size);
  static Result<Mapping> read_only(int descriptor, size_t size);

  [[nodiscard]] std::span<uint8_t> bytes() const { return bytes_; }

  template <typename T>
  [[nodiscard]] T& as(size_t offset = 0) const {
    return *reinterpret_cast<T*>(bytes_.data() + offset);
  }

 private:
  static Result<Mapping> map(int access, int flags, int descriptor, uint64_t offset, size_t size);

  std::span<uint8_t> bytes_;
};

}  // namespace weft
