// Bounds-checked access to bytes that weft did not write.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace weft {

using Bytes = std::vector<uint8_t>;
using ByteView = std::span<const uint8_t>;

template <typename T>
  requires std::is_trivially_copyable_v<T>
ByteView bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof value};
}

inline ByteView as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline void append(Bytes& to, ByteView bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

inline std::optional<ByteView> slice(ByteView bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return std::nullopt;
  return bytes.subspan(offset, size);
}

template <typename T>
  requires std::is_trivially_copyable_v<T>
std::optional<T> read_at(ByteView bytes, uint64_t offset) {
  if (offset > bytes.size() || sizeof(T) > bytes.size() - offset) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// Reads in sequence. A read past the end gives zero and sets failed(), so one check can follow many reads.
class ByteReader {
 public:
  explicit ByteReader(ByteView bytes) : bytes_(bytes) {}

  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] size_t offset() const { return offset_; }
  [[nodiscard]] size_t remaining() const { return bytes_.size() - offset_; }

  ByteView take(uint64_t size) {
    const auto taken = slice(bytes_, offset_, size);
    failed_ |= !taken;
    offset_ = taken ? offset_ + size : bytes_.size();
    return taken.value_or(ByteView{});
  }

  template <typename T>
  T read() {
    return read_at<T>(take(sizeof(T)), 0).value_or(T{});
  }

  uint64_t uleb128() { return leb128(false); }
  int64_t sleb128() { return static_cast<int64_t>(leb128(true)); }

  std::string_view c_string() {
    const size_t length = as_text(bytes_.subspan(offset_)).find('\0');
    const std::string_view text = as_text(take(length));
    take(1);
    return text;
  }

 private:
  uint64_t leb128(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
      const auto byte = read<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if ((byte & 0x80U) != 0) continue;
      return is_signed && shift < 64 && (byte & 0x40U) != 0 ? value | (~uint64_t{0} << shift) : value;
    }
    failed_ = true;
    return 0;
  }

  ByteView bytes_;
  size_t offset_ = 0;
  bool failed_ = false;
};

}  // namespace weft
