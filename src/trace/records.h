#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/record.h"

namespace weft::trace {

// A RecordHeader's values. Copying the packed original takes overlapping moves, which stall the next load.
struct RecordFrame {
  uint64_t ticks = 0;
  uint32_t schema = 0;
  uint32_t size = 0;
};

// `record` holds at least a header.
inline RecordFrame frame_of(ByteView record) {
  return {*read_at<uint64_t>(record, offsetof(RecordHeader, ticks)),
          *read_at<uint32_t>(record, offsetof(RecordHeader, schema)),
          *read_at<uint16_t>(record, offsetof(RecordHeader, size))};
}

// The frame at the start of `records`, if a whole record is there.
inline std::optional<RecordFrame> first_record(ByteView records) {
  if (records.size() < sizeof(RecordHeader)) return std::nullopt;
  const RecordFrame frame = frame_of(records);
  if (frame.size < sizeof(RecordHeader) || frame.size % kRecordAlignment != 0 ||
      frame.size > kMaxRecordSize || frame.size > records.size()) {
    return std::nullopt;
  }
  return frame;
}

void for_each_record(ByteView records, auto visit) {
  while (const std::optional<RecordFrame> frame = first_record(records)) {
    visit(*frame, records.first(frame->size));
    records = records.subspan(frame->size);
  }
}

}  // namespace weft::trace
