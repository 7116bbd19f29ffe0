#include "features/calls/request.h"

#include "features/calls/call_area.h"

namespace weft::calls {

trace::Schema call_schema(uint32_t probe, std::string function, std::string module) {
  static const trace::Field kDuration{
      .name = "duration",
      .type = trace::integer_type(sizeof(uint64_t), false),
      .slot = {.offset = layout::kCallDurationOffset, .size = sizeof(uint64_t)},
      .is_duration = true};
  return {.probe = probe,
          .function = std::move(function),
          .fixed_size = layout::kCallRecordSize,
          .fields = {kDuration},
          .kind = trace::SchemaKind::call,
          .name = std::move(module)};
}

}  // namespace weft::calls
