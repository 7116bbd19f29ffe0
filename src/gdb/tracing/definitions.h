// The tracepoints and state variables that GDB has sent, and their way back to a GDB or into a file.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gdb/packet.h"
#include "lang/agent/tracepoint.h"

namespace weft::gdb {

constexpr size_t kMaxTracepointLocations = 1024;

// One location of one of GDB's tracepoints.
struct TracepointDefinition {
  uint16_t number = 0;
  bool is_enabled = true;
  agent::Tracepoint tracepoint;

  // As they came, to be sent back.
  std::optional<uint64_t> instruction_size;  // of an `ftrace`
  std::string options;                       // the others
  std::vector<std::string> actions;
  std::vector<std::string> sources;
  size_t text_size = 0;
  // GDB sends the tracepoints of a run again whenever a library is loaded. They stay as they are.
  bool is_being_repeated = false;

  uint64_t hits = 0;
  uint64_t bytes_collected = 0;
};

struct StateVariable {
  uint64_t initial = 0;
  bool is_timestamp = false;
  std::string name;
};

class TraceDefinitions {
 public:
  TraceDefinitions();

  // Each takes a packet's text after its name. The first tells whether more actions are to come.
  Result<bool> define(PacketReader& packet, bool is_in_run);
  Result<void> add_source(PacketReader& packet);
  Result<void> define_variable(PacketReader& packet);
  // Reads "NUMBER:ADDRESS".
  Result<TracepointDefinition*> find(PacketReader& packet);

  // The replies to qTfP and qTsP, and to qTfV and qTsV.
  enum class Destination : uint8_t { session, file };
  [[nodiscard]] std::vector<std::string> tracepoint_lines(Destination destination) const;
  [[nodiscard]] std::vector<std::string> variable_lines() const;

  std::deque<TracepointDefinition> tracepoints;
  std::map<uint16_t, StateVariable> variables;

 private:
  TracepointDefinition* find(uint64_t number, RuntimeAddress address);
  Result<void> add_tracepoint(PacketReader& packet, bool is_in_run);
};

}  // namespace weft::gdb
