// The record of one sample, of SchemaKind::sample. The schema's name is the event's.
#pragma once

#include <string_view>

#include "base/bytes.h"
#include "trace/schema.h"

namespace weft::trace {

// Each address of the stack lies inside its instruction: a caller's is one less than the return address.
struct [[gnu::packed]] SampleRecord {
  RecordHeader header;
  ValueStatus stack_status;  // truncated if it ends before the outermost frame
  uint8_t unused;
  uint64_t weight;  // how much of the event it stands for
  char thread_name[16];
  TailSpan stack;
  uint32_t padding;
};

constexpr size_t kMostSampleFrames = (kMaxRecordSize - sizeof(SampleRecord)) / sizeof(uint64_t);

// Its fields are `weight`, `thread` and `$stack`, in that order.
enum SampleField : uint8_t { kSampleWeight, kSampleThread, kSampleStack, kSampleFieldCount };

inline Schema sample_schema(uint32_t id, std::string_view event, bool is_duration) {
  const Slot weight{.offset = offsetof(SampleRecord, weight), .size = sizeof(uint64_t)};
  const Slot thread{.offset = offsetof(SampleRecord, thread_name), .size = sizeof SampleRecord::thread_name};
  const Slot stack{.encoding = Encoding::stack,
                   .offset = offsetof(SampleRecord, stack),
                   .size = kMostSampleFrames * sizeof(uint64_t),
                   .status_offset = offsetof(SampleRecord, stack_status)};
  return {.id = id,
          .fixed_size = sizeof(SampleRecord),
          .fields =
              {{.name = "weight", .type = integer_type(8, false), .slot = weight, .is_duration = is_duration},
               {.name = "thread", .type = array_of(char_type(), thread.size), .slot = thread},
               {.name = "$stack", .type = void_type(), .slot = stack}},
          .kind = SchemaKind::sample,
          .name = std::string(event)};
}

}  // namespace weft::trace
