// The records in which a flight recorder tells of itself, and of a death.
#pragma once

#include <functional>
#include <map>

#include "process/protocol.h"
#include "trace/schema.h"

namespace weft::recording::flight {

enum class SnapshotCause : uint8_t { probe, request, death, end };
enum class GapSource : uint8_t { probes, kernel, ended_threads };

std::string_view name_of(SnapshotCause cause);
bool is_flight_mark(const trace::Schema& schema);

struct SnapshotFacts {
  uint64_t number = 0;
  SnapshotCause cause = SnapshotCause::end;
  uint64_t events = 0;
  uint64_t skipped_triggers = 0;  // since the one before
};

struct CallStack {
  std::vector<uint64_t> addresses;
  bool is_whole = false;
};

class MarkWriter {
 public:
  // `define` gets each schema before its first record is returned.
  explicit MarkWriter(std::function<void(const trace::Schema&)> define) : define_(std::move(define)) {}

  Bytes snapshot(uint64_t ticks, const SnapshotFacts& facts);
  Bytes overwritten(uint64_t ticks, GapSource source, uint64_t events);
  Bytes history_begins(uint64_t ticks, bool after_gap);
  Bytes death(const process::Died& death, const CallStack& stack);

  [[nodiscard]] const trace::Schema& schema_of(ByteView record) const;

 private:
  class Builder;

  Bytes finish(Builder& builder, uint32_t form);

  std::function<void(const trace::Schema&)> define_;
  std::map<uint32_t, trace::Schema> schemas_;
};

}  // namespace weft::recording::flight
