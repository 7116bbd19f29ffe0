// One frame, as GDB asks for it: by packets, or in a trace file.
#pragma once

#include <string>
#include <vector>

#include "base/address.h"
#include "gdb/registers.h"
#include "lang/agent/frame.h"

namespace weft::gdb {

struct TraceFrame {
  uint16_t tracepoint = 0;
  RuntimeAddress address;
  bool in_kernel = false;
  agent::Frame collected;

  // rip is always known.
  [[nodiscard]] RegisterFile registers() const;
  // As many of the bytes as one block has, from the first on.
  [[nodiscard]] ByteView memory(uint64_t start, uint64_t size) const;
  [[nodiscard]] std::optional<uint64_t> variable(uint64_t number) const;
  // The XML of qXfer:traceframe-info.
  [[nodiscard]] std::string contents() const;
  void append_to_file(Bytes& file, size_t register_block_size) const;
};

// A trace file is its header, its frames and kEndOfFrames.
struct TraceFileHeader {
  size_t register_block_size = kRegisterBlockSize;
  std::string description;
  std::string status;  // these as in the replies to qTStatus, without its T, and to qTfV and qTfP
  std::vector<std::string> variables;
  std::vector<std::string> tracepoints;

  [[nodiscard]] std::string text() const;
};

// `registers` is empty, or has the header's size.
void append_file_frame(Bytes& file, uint16_t tracepoint, ByteView registers, const agent::Frame& collected);

constexpr std::array<uint8_t, 4> kEndOfFrames{};

}  // namespace weft::gdb
