// A buffer for protozero whose every step is inlined. With std::string, half of an export went into its
// calls.
#pragma once

#include <protozero/basic_pbf_writer.hpp>

#include <cstring>
#include <vector>

namespace weft::outputs {

struct PacketBuffer {
  std::vector<char> room;
  size_t size = 0;

  char* grow(size_t count) {
    if (size + count > room.size()) [[unlikely]]
      room.resize(2 * (size + count));
    size += count;
    return room.data() + size - count;
  }
};

}  // namespace weft::outputs

template <>
struct protozero::buffer_customization<weft::outputs::PacketBuffer> {
  using Buffer = weft::outputs::PacketBuffer;

  static size_t size(const Buffer* buffer) { return buffer->size; }
  static void append(Buffer* buffer, const char* data, size_t count) {
    if (count != 0) std::memcpy(buffer->grow(count), data, count);
  }
  static void append_zeros(Buffer* buffer, size_t count) { std::memset(buffer->grow(count), 0, count); }
  static void resize(Buffer* buffer, size_t size) { buffer->size = size; }
  static void reserve_additional(Buffer* /*buffer*/, size_t /*size*/) {}
  static void erase_range(Buffer* buffer, size_t from, size_t to) {
    std::memmove(at_pos(buffer, from), at_pos(buffer, to), buffer->size - to);
    buffer->size -= to - from;
  }
  static char* at_pos(Buffer* buffer, size_t place) { return buffer->room.data() + place; }
  static void push_back(Buffer* buffer, char byte) { *buffer->grow(1) = byte; }
};
