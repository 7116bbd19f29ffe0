#include "gdb/tracing/definitions.h"

#include <fmt/format.h>

#include "gdb/registers.h"

namespace weft::gdb {
namespace {

// A trace file has 16 bits, with a sign, for the number.
constexpr uint64_t kMaxTracepointNumber = INT16_MAX;
constexpr size_t kMaxDefinitionText = 64 << 10;
constexpr size_t kMaxVariableName = 256;
// GDB cannot ask a file what fits, and drops a fast tracepoint on an instruction that is shorter than a jump.
constexpr uint64_t kShortestFastSiteInFile = 5;
// The number that gdbserver gives it.
constexpr uint16_t kTimestampNumber = 1;

Result<agent::Bytecode> read_bytecode(PacketReader& packet, agent::Purpose purpose) {
  const uint64_t size = packet.number();
  packet.expect(",");
  const Bytes bytes = packet.hex_bytes(size);
  if (packet.failed()) return error("gdb.malformed_packet");
  return agent::verify(bytes, purpose);
}

agent::CollectRegisters read_register_mask(PacketReader& packet) {
  const std::string bytes = packet.hex_text();
  agent::CollectRegisters action;
  for (size_t index = 0; index < action.vectors.size(); index++) {
    const size_t bit = kXmm0 + index;
    action.vectors[index] = bit / 8 < bytes.size() && (bytes[bytes.size() - 1 - bit / 8] >> bit % 8 & 1) != 0;
  }
  return action;
}

Result<agent::CollectMemory> read_memory_range(PacketReader& packet) {
  const uint64_t base = packet.skip("-1") ? UINT32_MAX : packet.number();
  if (base != UINT32_MAX && base > kEflags) return error("agent.unknown_register", {{"number", base}});
  agent::CollectMemory action;
  if (base != UINT32_MAX) action.base = static_cast<uint16_t>(base);
  packet.expect(",");
  action.offset = packet.number();
  packet.expect(",");
  action.size = packet.number();
  return action;
}

Result<agent::TracepointAction> read_action(PacketReader& packet) {
  if (packet.skip("R")) return read_register_mask(packet);
  if (packet.skip("M")) return WEFT_TRY(read_memory_range(packet));
  if (packet.skip("X")) return WEFT_TRY(read_bytecode(packet, agent::Purpose::action));
  if (packet.skip("S")) return error("gdb.while_stepping");
  if (packet.skip("L")) return error("gdb.static_markers");
  return error("gdb.malformed_packet");
}

Result<void> count_text(TracepointDefinition& definition, std::string_view text) {
  if (definition.text_size + text.size() > kMaxDefinitionText)
    return error("gdb.tracepoint_too_long", {{"number", definition.number}, {"limit", kMaxDefinitionText}});
  definition.text_size += text.size();
  return {};
}

Result<void> add_actions(TracepointDefinition& definition, PacketReader& packet) {
  packet.expect(":");
  const std::string_view text = packet.rest();
  std::vector<agent::TracepointAction> actions;
  while (!packet.at_end() && !packet.failed()) actions.push_back(WEFT_TRY(read_action(packet)));
  WEFT_TRY(packet.finish());
  WEFT_TRY(count_text(definition, text));
  definition.actions.emplace_back(text);
  std::ranges::move(actions, std::back_inserter(definition.tracepoint.actions));
  return {};
}

Result<void> read_options(TracepointDefinition& definition, PacketReader& packet) {
  if (packet.skip(":F")) definition.instruction_size = packet.number();
  definition.options = packet.rest();
  while (packet.skip(":")) {
    if (packet.skip("S")) return error("gdb.static_markers");
    packet.expect("X");
    definition.tracepoint.condition = WEFT_TRY(read_bytecode(packet, agent::Purpose::condition));
  }
  WEFT_TRY(packet.finish());
  return count_text(definition, definition.options);
}

}  // namespace

TraceDefinitions::TraceDefinitions() : variables{{kTimestampNumber, {0, true, "trace_timestamp"}}} {}

Result<bool> TraceDefinitions::define(PacketReader& packet, bool is_in_run) {
  std::string_view text = packet.take_rest();
  const bool has_more = text.ends_with('-');
  if (has_more) text.remove_suffix(1);
  PacketReader fields(text);
  if (fields.skip("-")) {
    TracepointDefinition* definition = WEFT_TRY(find(fields));
    if (!definition->is_being_repeated) WEFT_TRY(add_actions(*definition, fields));
  } else {
    WEFT_TRY(add_tracepoint(fields, is_in_run));
  }
  return has_more;
}

Result<void> TraceDefinitions::add_tracepoint(PacketReader& packet, bool is_in_run) {
  const uint64_t number = packet.number();
  TracepointDefinition definition{.number = static_cast<uint16_t>(number)};
  packet.expect(":");
  definition.tracepoint.address = RuntimeAddress(packet.number());
  definition.is_enabled = packet.skip(":E:");
  if (!definition.is_enabled) packet.expect(":D:");
  const uint64_t steps = packet.number();
  packet.expect(":");
  definition.tracepoint.pass_count = packet.number();
  WEFT_TRY(read_options(definition, packet));
  if (steps != 0) return error("gdb.while_stepping");
  if (number == 0 || number > kMaxTracepointNumber)
    return error("gdb.tracepoint_number", {{"number", number}, {"limit", kMaxTracepointNumber}});
  if (TracepointDefinition* known = find(number, definition.tracepoint.address)) {
    if (!is_in_run) return error("gdb.tracepoint_exists", {{"number", number}});
    known->is_being_repeated = true;
    return {};
  }
  if (tracepoints.size() == kMaxTracepointLocations)
    return error("gdb.too_many_tracepoints", {{"limit", kMaxTracepointLocations}});
  tracepoints.push_back(std::move(definition));
  return {};
}

Result<void> TraceDefinitions::add_source(PacketReader& packet) {
  TracepointDefinition* definition = WEFT_TRY(find(packet));
  packet.expect(":");
  const std::string_view text = packet.rest();
  if (!packet.skip("at") && !packet.skip("cond")) packet.expect("cmd");
  for (int field = 0; field < 2; field++) {
    packet.expect(":");
    packet.number();
  }
  packet.expect(":");
  packet.hex_text();
  WEFT_TRY(packet.finish());
  if (definition->is_being_repeated) return {};
  WEFT_TRY(count_text(*definition, text));
  definition->sources.emplace_back(text);
  return {};
}

Result<void> TraceDefinitions::define_variable(PacketReader& packet) {
  const uint64_t number = packet.number();
  packet.expect(":");
  StateVariable variable{.initial = packet.number()};
  packet.expect(":");
  const bool is_builtin = packet.number() != 0;
  packet.expect(":");
  variable.name = packet.hex_text();
  WEFT_TRY(packet.finish());
  if (number > UINT16_MAX || variable.name.size() > kMaxVariableName) return error("gdb.malformed_packet");
  if (!is_builtin) variables[static_cast<uint16_t>(number)] = std::move(variable);
  return {};
}

Result<TracepointDefinition*> TraceDefinitions::find(PacketReader& packet) {
  const uint64_t number = packet.number();
  packet.expect(":");
  const RuntimeAddress address(packet.number());
  if (packet.failed()) return error("gdb.malformed_packet");
  if (TracepointDefinition* found = find(number, address)) return found;
  return error("gdb.no_such_tracepoint", {{"number", number}, {"address", Hex{address.value}}});
}

TracepointDefinition* TraceDefinitions::find(uint64_t number, RuntimeAddress address) {
  for (TracepointDefinition& definition : tracepoints)
    if (definition.number == number && definition.tracepoint.address == address) return &definition;
  return nullptr;
}

std::vector<std::string> TraceDefinitions::tracepoint_lines(Destination destination) const {
  std::vector<std::string> lines;
  for (const TracepointDefinition& it : tracepoints) {
    const std::string name = fmt::format("{:x}:{:x}", it.number, it.tracepoint.address.value);
    const bool is_fast = it.instruction_size && (destination == Destination::session ||
                                                 *it.instruction_size >= kShortestFastSiteInFile);
    lines.push_back(fmt::format("T{}:{}:0:{:x}{}{}", name, it.is_enabled ? 'E' : 'D',
                                it.tracepoint.pass_count,
                                is_fast ? fmt::format(":F{:x}", *it.instruction_size) : "", it.options));
    for (const std::string& action : it.actions) lines.push_back(fmt::format("A{}:{}", name, action));
    for (const std::string& source : it.sources) lines.push_back(fmt::format("Z{}:{}", name, source));
    lines.push_back(fmt::format("V{}:{:x}:{:x}", name, it.hits, it.bytes_collected));
  }
  return lines;
}

std::vector<std::string> TraceDefinitions::variable_lines() const {
  std::vector<std::string> lines;
  lines.reserve(variables.size());
  for (const auto& [number, it] : variables)
    lines.push_back(fmt::format("{:x}:{:x}:{:d}:{}", number, it.initial, it.is_timestamp, to_hex(it.name)));
  return lines;
}

}  // namespace weft::gdb
