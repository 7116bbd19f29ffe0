#include "gdb/tracing/frame_browser.h"

#include <fmt/format.h>

#include "base/descriptor.h"

namespace weft::gdb {
namespace {

constexpr size_t kBufferPieceSize = kMaxPacketSize / 2;

}  // namespace

Result<std::string> FrameBrowser::find(PacketReader& packet) {
  const uint64_t next = selected_ ? selected_number_ + 1 : 0;
  if (packet.skip("tdp:")) {
    const uint64_t number = packet.number();
    WEFT_TRY(packet.finish());
    return select_first(next, [&](const TracepointDefinition& it) { return it.number == number; });
  }
  const bool is_outside = packet.skip("outside:");
  const bool is_range = is_outside || packet.skip("range:");
  const bool is_address = is_range || packet.skip("pc:");
  const uint64_t first = packet.number();
  if (is_range) packet.expect(":");
  const uint64_t last = is_range ? packet.number() : first;
  WEFT_TRY(packet.finish());
  if (!is_address) return select_first(first, [](const TracepointDefinition&) { return true; });
  return select_first(next, [&](const TracepointDefinition& it) {
    return (first <= it.tracepoint.address.value && it.tracepoint.address.value <= last) != is_outside;
  });
}

// GDB numbers the frames that the buffer has, from 0. A search that fails leaves the selection alone.
std::string FrameBrowser::select_first(uint64_t from,
                                       const std::function<bool(const TracepointDefinition&)>& matches) {
  std::string reply = "F-1";
  if (from >= frames_.created() - frames_.dropped()) return reply;
  frames_.visit_from(frames_.dropped() + from, [&](ByteView records) {
    if (!matches(run_.tracepoint_of(records))) {
      from++;
      return true;
    }
    selected_ = run_.decode(records);
    selected_number_ = from;
    reply = fmt::format("F{:x}T{:x}", from, selected_->tracepoint);
    return false;
  });
  return reply;
}

void FrameBrowser::fill(Reading& reading, size_t size) const {
  reading.next_frame = std::max(reading.next_frame, frames_.dropped());
  frames_.visit_from(reading.next_frame, [&](ByteView records) {
    if (reading.bytes.size() >= size || reading.next_frame >= reading.end_frame) return false;
    run_.decode(records).append_to_file(reading.bytes, reading.register_block_size);
    reading.next_frame++;
    return true;
  });
}

Result<std::string> FrameBrowser::read_buffer(PacketReader& packet, size_t register_block_size) {
  const uint64_t offset = packet.number();
  packet.expect(",");
  const size_t size = std::min(packet.number(), kBufferPieceSize);
  WEFT_TRY(packet.finish());
  if (offset == 0 || offset < reading_.offset) reading_ = start_reading();
  reading_.register_block_size = register_block_size;
  while (reading_.offset < offset) {
    fill(reading_, kBufferPieceSize);
    if (reading_.bytes.empty()) break;
    const size_t passed = std::min(offset - reading_.offset, reading_.bytes.size());
    reading_.bytes.erase(reading_.bytes.begin(), reading_.bytes.begin() + static_cast<ptrdiff_t>(passed));
    reading_.offset += passed;
  }
  fill(reading_, size);
  if (reading_.bytes.empty()) return "l";
  return to_hex(ByteView(reading_.bytes).first(std::min(size, reading_.bytes.size())));
}

Result<void> FrameBrowser::write_frames(int descriptor) const {
  for (Reading reading = start_reading();; reading.bytes.clear()) {
    fill(reading, 16 * kBufferPieceSize);
    if (reading.bytes.empty()) return {};
    WEFT_TRY(write_all(descriptor, reading.bytes));
  }
}

}  // namespace weft::gdb
