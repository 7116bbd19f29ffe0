// Emits the instructions that fill a frame's records, and notes where each block goes.
#pragma once

#include "lang/agent/code.h"
#include "lang/agent/frame.h"

namespace weft::agent {

constexpr size_t kMaxFrameParts = 64;
// A longer string, or block whose size is computed at the hit, is cut.
constexpr uint16_t kMaxTailSize = 4032;

class FrameWriter {
 public:
  // Begins the first record. If the ring has no room for one, the program goes on at `lost`.
  FrameWriter(Code& code, uint32_t first_schema, bool in_kernel, ir::Label lost);

  void add_registers();
  void add_vector(uint32_t number);
  void add_variable(uint16_t number, const PendingValue& value);
  // Memory that cannot be read is left out of the frame.
  void add_memory(const PendingValue& address, const PendingValue& size);
  void add_loaded(const PendingValue& address, uint8_t size, const PendingValue& loaded);
  void add_string(const PendingValue& address, const PendingValue& bound);

  // Nothing if the frame would need more than kMaxFrameParts.
  std::optional<std::vector<FramePart>> finish();

 private:
  void begin_record();
  void end_record();
  void make_room(size_t size);
  std::vector<ir::Label> gather_open_jumps(ir::Temp choice);

  uint16_t take(size_t size);
  uint16_t take_status();
  void put(size_t place, const PendingValue& value, uint8_t width = 8);
  FrameBlock memory_block(FrameBlock::Kind kind, const PendingValue& address);
  void complete(FrameBlock block, const PendingValue& status = PendingValue::constant(0));
  void add_short_memory(const PendingValue& address, uint16_t size);
  void add_tail(FrameBlock::Kind kind, const PendingValue& address, const PendingValue& bound);

  Code& code_;
  uint32_t first_schema_;
  bool in_kernel_;
  ir::Label lost_;
  std::vector<FramePart> parts_;
  std::optional<PendingValue> serial_;

  // Of the record that is being filled.
  size_t start_ = 0;  // its first instruction after begin_event
  size_t fixed_size_ = 0;
  size_t tail_size_ = 0;
  uint16_t registers_ = 0;
  // Statuses are taken in groups, each of which one store marks as missing at the record's start.
  std::vector<ir::Instruction> status_groups_;
  size_t next_status_ = 0;
  size_t statuses_left_ = 0;
};

}  // namespace weft::agent
