#pragma once

#include <optional>

#include "base/bytes.h"
#include "base/record.h"

namespace weft::trace {

// The header at the start of `records`, if a whole record is there.
inline std::optional<RecordHeader> first_record(ByteView records) {
  const auto header = read_at<RecordHeader>(records, 0);
  if (!header || header->size < sizeof(RecordHeader) || header->size % kRecordAlignment != 0 ||
      header->size > kMaxRecordSize || header->size > records.size()) {
    return std::nullopt;
  }
  return header;
}

}  // namespace weft::trace
