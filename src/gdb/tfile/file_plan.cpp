#include "gdb/tfile/file_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/field_value.h"
#include "gdb/packet.h"
#include "trace/code_word.h"

namespace weft::gdb {
namespace {

using trace::Origin;

constexpr uint16_t kThreadVariable = 1;
constexpr uint16_t kTimeVariable = 2;
constexpr size_t kMaxFileVariables = 4096;
constexpr size_t kMaxFileVariableName = 64;
constexpr size_t kVectorSize = 16;
// A file cannot say that one frame lacks a register which another has.
constexpr std::array<uint64_t, 2> kFiller = {0xdead'dead'dead'dead, 0xdead'dead'dead'dead};

std::optional<size_t> register_number(const Origin& origin) {
  if (origin.kind == Origin::Kind::vector_register && origin.number < 16 * kVectorSize)
    return kXmm0 + origin.number / kVectorSize;
  if (origin.kind != Origin::Kind::general_register || origin.number >= kGeneralRegisters.size())
    return std::nullopt;
  return std::ranges::find(kGeneralRegisters, static_cast<Register>(origin.number)) -
         kGeneralRegisters.begin();
}

uint64_t as_linked(uint64_t address, const trace::Scene& scene) {
  const RuntimeRange range{scene.executable.begin, scene.executable.end};
  return range.contains(RuntimeAddress(address)) ? address - scene.executable.bias : address;
}

bool fits_state_variable(const trace::Field& field) {
  using enum trace::TypeKind;
  const trace::TypeKind kind = field.type->kind;
  const bool is_number = (kind >= boolean && kind <= pointer && kind != floating) || kind == code_address;
  return is_number && field.type->size <= 8 && field.slot.encoding == trace::Encoding::bytes &&
         field.slot.size != 0;
}

bool names_register(std::string_view name) {
  return name == "$rip" || name == "$eflags" ||
         (name.starts_with('$') && std::ranges::count(kRegisterNames, name.substr(1)) != 0);
}

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// GDB evaluates what a tracepoint collects, and the recording is not trusted.
bool is_safe_to_evaluate(std::string_view text) {
  for (PacketReader rest(text); !rest.at_end();) {
    const char letter = rest.rest().front();
    if (rest.skip("->")) continue;
    if (!is_name_letter(letter) && letter != '.' && letter != '[' && letter != ']') return false;
    rest.skip({&letter, 1});
  }
  return !text.empty();
}

// `$retval` gives retval, and `a * b` gives a_b.
std::string identifier_for(std::string_view expression) {
  std::string name;
  for (const char letter : expression.substr(0, kMaxFileVariableName)) {
    if (is_name_letter(letter))
      name += letter;
    else if (!name.empty() && name.back() != '_')
      name += '_';
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "value_" + name : name;
}

// What is in the executable goes in twice: GDB finds it by its name, and by pointers to it.
void add_origin_memory(agent::Frame& frame, const Origin& origin, ByteView record,
                       const trace::Scene& scene) {
  const analysis::SlotValue value = analysis::read_slot(origin.slot, record);
  std::optional<uint64_t> base = 0;
  if (origin.base) {
    const analysis::SlotValue pointer = analysis::read_slot(*origin.base, record);
    base = pointer.is_missing() ? std::nullopt : read_at<uint64_t>(pointer.bytes, 0);
  }
  if (value.is_missing() || !base) return;
  agent::CollectedMemory block{*base + origin.number, Bytes(value.bytes.begin(), value.bytes.end())};
  if (origin.ends_with_nul && !value.is_truncated() && block.bytes.size() < origin.slot.size)
    block.bytes.push_back(0);
  if (block.bytes.empty()) return;
  frame.memory.push_back(block);
  block.address = as_linked(block.address, scene);
  if (block.address != frame.memory.back().address) frame.memory.push_back(std::move(block));
}

// GDB reads the number of the others as -1, gives them no place in the block, and shows them as unavailable.
std::string description_with_only(const std::bitset<kRegisterCount>& present) {
  constexpr std::string_view kElement = "<reg ";
  std::string xml = target_description();
  for (size_t number = 0, place = 0; (place = xml.find(kElement, place)) != std::string::npos; number++) {
    place += kElement.size();
    xml.insert(place, fmt::format("regnum='{}' ", present[number] ? number : UINT32_MAX));
  }
  return xml;
}

}  // namespace

bool FilePlan::add(const trace::Schema& schema, uint64_t events) {
  if (!schema.scene || tracepoints_.size() == INT16_MAX) return false;
  const trace::Scene& scene = *schema.scene;
  if (sources_.empty()) executable_ = scene.executable.path;
  if (scene.executable.path != executable_) return false;
  // GDB can have a library at one address only.
  if (scene.module.path != executable_ &&
      libraries_.try_emplace(scene.module.path, scene.module.bias).first->second != scene.module.bias) {
    return false;
  }
  Source& source = sources_[schema.id] = {.schema = &schema, .address = as_linked(scene.site.value, scene)};
  for (const Origin& origin : scene.origins)
    if (const std::optional<size_t> number = register_number(origin)) source.registers.set(*number).set(kRip);
  registers_ |= source.registers;

  const Tracepoint fresh{static_cast<uint16_t>(tracepoints_.size() + 1)};
  Tracepoint& tracepoint = tracepoints_.try_emplace(source.address, fresh).first->second;
  for (std::string& item : plan_fields(source))
    if (std::ranges::count(tracepoint.collected, item) == 0) tracepoint.collected.push_back(std::move(item));
  source.tracepoint = tracepoint.number;
  tracepoint.hits += events;
  frame_count_ += events;
  return true;
}

// Gives what `tdump` is to show. GDB refuses a file that names a variable for which it has no symbols, and
// it has none of a library unless the user adds them.
std::vector<std::string> FilePlan::plan_fields(Source& source) {
  const trace::Scene& scene = *source.schema->scene;
  const bool is_in_executable = scene.module.path == executable_;
  std::vector<std::string> collected;
  if (!is_in_executable && !scene.variables.empty()) collected = {"$args", "$locals"};
  for (uint32_t index = 0; index < source.schema->fields.size(); index++) {
    const trace::Field& field = source.schema->fields[index];
    if (std::ranges::count(scene.variables, index) != 0 && is_safe_to_evaluate(field.name)) {
      if (is_in_executable) collected.push_back(field.name);
    } else if (names_register(field.name)) {
      collected.push_back(field.name);
    } else if (field.name != "$tid" && fits_state_variable(field)) {
      const std::optional<uint16_t> number = variable_for(field.name);
      if (!number) continue;
      source.variables.emplace_back(&field, *number);
      collected.push_back("$" + variable_names_[*number - 1U]);
    }
  }
  collected.insert(collected.end(), {"$tid", "$time_ns"});
  return collected;
}

std::optional<uint16_t> FilePlan::variable_for(const std::string& expression) {
  if (const auto known = variables_.find(expression); known != variables_.end()) return known->second;
  if (variable_names_.size() == kMaxFileVariables) return std::nullopt;
  std::string name = identifier_for(expression);
  // One of GDB's registers would hide it: they have names such as ax, pc and es.
  if (name.size() <= 3 && !expression.starts_with('$')) name.insert(0, "value_");
  while (std::ranges::count(variable_names_, name) != 0) name += fmt::format("_{}", variable_names_.size());
  variable_names_.push_back(name);
  return variables_[expression] = static_cast<uint16_t>(variable_names_.size());
}

bool FilePlan::has_filler() const {
  return std::ranges::any_of(sources_, [&](const auto& entry) {
    return entry.second.registers.any() && entry.second.registers != registers_;
  });
}

TraceFileHeader FilePlan::header() const {
  const RegisterNumbers present = RegisterNumbers(registers_).set(kRip);
  TraceFileHeader header{.register_block_size = 0,
                         .description = description_with_only(present),
                         .status = fmt::format("0;tstop::0;tframes:{0:x};tcreated:{0:x}",
                                               std::min<uint64_t>(frame_count_, INT32_MAX))};
  for (size_t number = 0; number < kRegisterCount; number++)
    header.register_block_size += present[number] ? register_size(number) : 0;
  // GDB numbers them in the opposite order of the file.
  for (size_t number = variable_names_.size(); number > 0; number--)
    header.variables.push_back(fmt::format("{:x}:0:0:{}", number, to_hex(variable_names_[number - 1])));
  std::vector<const decltype(tracepoints_)::value_type*> last_first(tracepoints_.size());
  for (const auto& entry : tracepoints_) last_first[last_first.size() - entry.second.number] = &entry;
  for (const auto* entry : last_first) {
    const auto& [address, tracepoint] = *entry;
    const std::string name = fmt::format("{:x}:{:x}", tracepoint.number, address);
    const auto add_source = [&](std::string_view kind, const std::string& text) {
      header.tracepoints.push_back(fmt::format("Z{}:{}:0:{:x}:{}", name, kind, text.size(), to_hex(text)));
    };
    header.tracepoints.push_back(fmt::format("T{}:E:0:0", name));
    add_source("at", fmt::format("*{:#x}", address));
    for (const std::string& item : tracepoint.collected) add_source("cmd", "collect " + item);
    header.tracepoints.push_back(fmt::format("V{}:{:x}:0", name, tracepoint.hits));
  }
  return header;
}

// Without a block, GDB takes rip from the tracepoint and all else as unavailable.
Bytes FilePlan::register_block(const Source& source, ByteView record) const {
  if (source.registers.none()) return {};
  std::map<size_t, std::array<uint8_t, kVectorSize>> values;
  for (const Origin& origin : source.schema->scene->origins) {
    const std::optional<size_t> number = register_number(origin);
    const analysis::SlotValue value = analysis::read_slot(origin.slot, record);
    if (!number || value.is_missing()) continue;
    const size_t start = origin.kind == Origin::Kind::vector_register ? origin.number % kVectorSize : 0;
    std::copy_n(value.bytes.begin(), std::min(value.bytes.size(), kVectorSize - start),
                &values[*number][start]);
  }
  std::ranges::copy(bytes_of(source.address), values[kRip].begin());
  Bytes block;
  for (size_t number = 0; number < kRegisterCount; number++) {
    if (!registers_[number]) continue;
    const auto found = values.find(number);
    append(
        block,
        (found != values.end() ? ByteView(found->second) : bytes_of(kFiller)).first(register_size(number)));
  }
  return block;
}

void FilePlan::append_frame(Bytes& file, const analysis::Event& event) const {
  const auto found = sources_.find(event.schema);
  if (found == sources_.end()) return;
  const Source& source = found->second;
  const trace::Scene& scene = *source.schema->scene;
  agent::Frame frame{
      .variables = {{kThreadVariable, static_cast<uint64_t>(event.tid)}, {kTimeVariable, event.time_ns}}};
  for (const Origin& origin : scene.origins)
    if (origin.kind == Origin::Kind::memory) add_origin_memory(frame, origin, event.record, scene);
  for (const auto& [field, number] : source.variables) {
    const analysis::FieldValue value(*field, event.record);
    if (value.slot().is_missing() || value.presence(value.whole()) != analysis::Presence::present) continue;
    const auto bits = static_cast<uint64_t>(value.integer(value.whole()));
    frame.variables.emplace_back(number, field->type->kind == trace::TypeKind::code_address
                                             ? as_linked(trace::address_in(bits), scene)
                                             : bits);
  }
  append_file_frame(file, source.tracepoint, register_block(source, event.record), frame);
}

}  // namespace weft::gdb
