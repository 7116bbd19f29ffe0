#include "lang/interpreter.h"

#include <algorithm>
#include <utility>

#include "lang/arithmetic.h"

namespace weft::ir {
namespace {

using trace::ValueStatus;

// No process has memory there.
constexpr uint64_t kBuffersAddress = uint64_t{1} << 62;

size_t text_of_buffer(uint32_t index) { return size_t{index} * kTextBufferSize + sizeof(uint64_t); }

class Interpreter {
 public:
  Interpreter(const Program& program, Machine& machine)
      : program_(program), machine_(machine), temps_(program.temp_count) {}

  Effects run() {
    std::optional<Label> heading_for;
    std::map<Label, size_t> loops;
    for (size_t index = 0; index < program_.instructions.size(); index++) {
      const Instruction& instruction = program_.instructions[index];
      if (instruction.op == Op::label && heading_for == instruction.label) heading_for.reset();
      if (heading_for) continue;
      if (instruction.op == Op::loop) {
        loops[instruction.label] = index;
      } else if (instruction.op == Op::repeat) {
        if (--temps_.at(instruction.a.value) != 0) index = loops.at(instruction.label);
      } else if (!execute(instruction)) {
        heading_for = instruction.label;
      }
    }
    return std::move(effects_);
  }

 private:
  // False if the instruction jumps to its label.
  bool execute(const Instruction& instruction) {
    const uint64_t a = value_of(instruction.a);
    switch (instruction.op) {
      case Op::set_variable:
        machine_.variables[instruction.index] = a;
        break;
      case Op::set_local:
        machine_.locals.at(instruction.index) = a;
        break;
      case Op::put_in_buffer:
        put_in_buffer(text_of_buffer(instruction.index) + value_of(instruction.b) +
                          static_cast<uint64_t>(instruction.offset),
                      bytes_of(a).first(instruction.width));
        break;
      case Op::begin_entry:
        key_.clear();
        append(key_, bytes_of(EntryHeader{0, 0, instruction.index}));
        break;
      case Op::put_entry_word:
        append(key_, bytes_of(a));
        break;
      case Op::put_entry_text:
        return put_entry_text(instruction, a);
      case Op::map_add:
        store_entry(instruction, number_in_map().value_or(0) + a);
        break;
      case Op::map_swap:
        if (number_in_map() != (instruction.b.kind == Operand::Kind::none
                                    ? std::nullopt
                                    : std::optional(value_of(instruction.b))))
          return false;
        store_entry(instruction, a);
        break;
      case Op::save_at_entry:
        own_call().slots.at(instruction.index) = a;
        break;
      case Op::save_entry_time:
        own_call().time_ns = machine_.time_ns;
        break;
      case Op::label:
        break;
      case Op::jump:
        return false;
      case Op::branch:
        return holds(instruction.condition, instruction.width, a, value_of(instruction.b)) ==
               instruction.negated;
      case Op::begin_event:
        if (machine_.ring_is_full) effects_.lost++;
        begin_record(instruction.index, machine_.ticks);
        return !machine_.ring_is_full;
      case Op::begin_key:
        begin_record(instruction.index, 0);
        break;
      case Op::put:
        put(instruction, bytes_of(a).first(instruction.width));
        break;
      case Op::put_memory:
        return put_memory(instruction, a);
      case Op::seek:
        record_.resize(a);
        break;
      case Op::put_at:
        put_at(value_of(instruction.b) + static_cast<uint64_t>(instruction.offset),
               bytes_of(a).first(instruction.width));
        break;
      case Op::copy_to_tail: {
        const std::optional<Bytes> bytes = read_bytes(a, value_of(instruction.b));
        if (bytes) append(record_, *bytes);
        return bytes.has_value();
      }
      case Op::put_span:
        put(instruction,
            bytes_of(TailSpan{static_cast<uint16_t>(a), static_cast<uint16_t>(value_of(instruction.b))}));
        break;
      case Op::end_event:
        effects_.events.push_back(end_record());
        break;
      case Op::aggregate:
        aggregate(instruction.index, a, value_of(instruction.b) % kQuantileBuckets);
        break;
      case Op::count_fault:
        effects_.faults++;
        break;
      case Op::stop:
        effects_.stopped = true;
        break;
      case Op::snapshot:
      case Op::forget_name:
        break;
      case Op::note_libraries:
        effects_.libraries_changed = true;
        break;
      case Op::note_signal_mask:
        machine_.builtins[Builtin::signal_mask] = a;
        break;
      default:
        const std::optional<uint64_t> result = result_of(instruction, a);
        if (!result) return false;
        temps_.at(instruction.result) = *result;
    }
    return true;
  }

  std::optional<uint64_t> result_of(const Instruction& instruction, uint64_t a) {
    switch (instruction.op) {
      case Op::load:
        return load(instruction, a);
      case Op::read_vector:
        return machine_.vectors.at(instruction.index)[instruction.offset == 0 ? 0 : 1];
      case Op::read_x87:
        return machine_.x87.at(instruction.index)[instruction.offset == 0 ? 0 : 1];
      case Op::read_thread_pointer:
        return machine_.thread_pointer;
      case Op::read_builtin:
        if (static_cast<Builtin>(instruction.index) == Builtin::ticks) return machine_.ticks;
        return machine_.builtins[static_cast<Builtin>(instruction.index)];
      case Op::string_equals:
        return string_equals(instruction, a);
      case Op::buffer_address:
        return kBuffersAddress + text_of_buffer(instruction.index);
      case Op::get_local:
        return machine_.locals.at(instruction.index);
      case Op::stack_to_buffer: {
        const auto [addresses, status] = stack_from(a, kMaxEntrySize - 8);
        put_in_buffer(text_of_buffer(kStackBuffer), addresses);
        return addresses.size() + (status == ValueStatus::present ? 0 : 1);
      }
      case Op::map_get:
        return get_entry(instruction);
      case Op::map_set:
      case Op::map_take: {
        const uint64_t old = number_in_map().value_or(0);
        instruction.op == Op::map_set ? store_entry(instruction, a) : void(machine_.maps.erase(key_));
        return old;
      }
      case Op::get_variable:
        return machine_.variables[instruction.index];
      case Op::add_to_variable:
        return (machine_.variables[instruction.index] += a) - a;
      case Op::exchange_variable: {
        uint64_t& variable = machine_.variables[instruction.index];
        return variable == a ? std::exchange(variable, value_of(instruction.b)) : variable;
      }
      case Op::read_entry:
      case Op::read_duration:
        return read_call(instruction, a);
      case Op::tail_position:
        return record_.size();
      case Op::put_string:
        return static_cast<uint64_t>(put_string(instruction, a));
      case Op::put_stack:
        return static_cast<uint64_t>(put_stack(instruction, a));
      default:
        return calculate(instruction, a, value_of(instruction.b));
    }
  }

  [[nodiscard]] uint64_t value_of(Operand operand) const {
    if (operand.kind == Operand::Kind::temp) return temps_.at(operand.value);
    return operand.kind == Operand::Kind::reg ? machine_.registers.at(operand.value) : operand.value;
  }

  [[nodiscard]] uint64_t string_bound(const Instruction& instruction) const {
    return instruction.b.kind == Operand::Kind::none ? UINT64_MAX : value_of(instruction.b);
  }

  [[nodiscard]] std::optional<uint8_t> read_byte(uint64_t address) const {
    if (address - kBuffersAddress < buffers_.size()) return buffers_[address - kBuffersAddress];
    return machine_.read_byte ? machine_.read_byte(address) : std::nullopt;
  }

  [[nodiscard]] std::optional<Bytes> read_bytes(uint64_t address, size_t size) const {
    Bytes bytes;
    while (bytes.size() < size) {
      const std::optional<uint8_t> byte = read_byte(address + bytes.size());
      if (!byte) return std::nullopt;
      bytes.push_back(*byte);
    }
    return bytes;
  }

  [[nodiscard]] std::optional<uint64_t> load(const Instruction& instruction, uint64_t base) const {
    const auto bytes =
        read_bytes(base + static_cast<uint64_t>(int64_t{instruction.offset}), instruction.width);
    if (!bytes) return std::nullopt;
    uint64_t value = 0;
    std::memcpy(&value, bytes->data(), bytes->size());
    return extend_bits(value, 8U * instruction.width, instruction.is_signed);
  }

  [[nodiscard]] std::optional<uint64_t> string_equals(const Instruction& instruction,
                                                      uint64_t address) const {
    const std::string& literal = program_.strings.at(instruction.index);
    for (size_t place = 0; place <= literal.size(); place++) {
      if (place == string_bound(instruction)) return place == literal.size() ? 1 : 0;
      const std::optional<uint8_t> byte = read_byte(address + place);
      if (!byte) return std::nullopt;
      if (*byte != static_cast<uint8_t>(literal[place])) return 0;
    }
    return 1;
  }

  CallEntry& own_call() { return machine_.calls[value_of(Operand::reg(Register::rsp))]; }

  [[nodiscard]] std::optional<uint64_t> read_call(const Instruction& instruction,
                                                  uint64_t return_slot) const {
    const auto call = machine_.calls.find(return_slot);
    if (call == machine_.calls.end()) return std::nullopt;
    if (instruction.op == Op::read_duration) return machine_.time_ns - call->second.time_ns;
    return call->second.slots.at(instruction.index);
  }

  [[nodiscard]] RecordShape shape_of(uint32_t schema) const {
    const auto shape = std::ranges::find(program_.records, schema, &RecordShape::schema);
    return shape == program_.records.end() ? RecordShape{} : *shape;
  }

  void begin_record(uint32_t schema, uint64_t ticks) {
    header_ = {.ticks = ticks, .schema = schema, .size = 0};
    record_.assign(shape_of(schema).fixed_size, 0);
  }

  Bytes end_record() {
    record_.resize(round_up(record_.size(), kRecordAlignment));
    header_.size = static_cast<uint16_t>(record_.size());
    std::ranges::copy(bytes_of(header_), record_.begin());
    return record_;
  }

  void put(const Instruction& instruction, ByteView bytes) {
    for (size_t place = 0; place < bytes.size(); place++)
      record_.at(static_cast<size_t>(instruction.offset) + place) = bytes[place];
  }

  void put_at(size_t position, ByteView bytes) {
    record_.resize(std::max(record_.size(), position + bytes.size()));
    std::ranges::copy(bytes, &record_[position]);
  }

  bool put_memory(const Instruction& instruction, uint64_t address) {
    const std::optional<Bytes> bytes = read_bytes(address, instruction.size);
    if (bytes) put(instruction, *bytes);
    return bytes.has_value();
  }

  void put_tail(const Instruction& instruction, ByteView tail) {
    const TailSpan span{static_cast<uint16_t>(record_.size()), static_cast<uint16_t>(tail.size())};
    put(instruction, bytes_of(span));
    append(record_, tail);
    record_.resize(round_up(record_.size(), kRecordAlignment));
  }

  [[nodiscard]] std::pair<Bytes, ValueStatus> read_string(const Instruction& instruction,
                                                          uint64_t address) const {
    Bytes text;
    ValueStatus status = ValueStatus::present;
    while (text.size() < string_bound(instruction)) {
      const std::optional<uint8_t> byte = read_byte(address + text.size());
      if (byte == 0 && !instruction.exact_length) break;
      if (!byte || text.size() == instruction.size) {
        status = !byte && text.empty() ? ValueStatus::unreadable : ValueStatus::truncated;
        break;
      }
      text.push_back(*byte);
    }
    return {std::move(text), status};
  }

  ValueStatus put_string(const Instruction& instruction, uint64_t address) {
    const auto [text, status] = read_string(instruction, address);
    put_tail(instruction, text);
    return status;
  }

  [[nodiscard]] std::pair<Bytes, ValueStatus> stack_from(uint64_t site, size_t most_bytes) const {
    Bytes addresses;
    append(addresses, bytes_of(site));
    for (const uint64_t caller : machine_.callers) append(addresses, bytes_of(caller));
    const bool fits = addresses.size() <= most_bytes;
    if (!fits) addresses.resize(round_down(most_bytes, 8));
    return {std::move(addresses),
            fits && !machine_.stack_is_cut ? ValueStatus::present : ValueStatus::truncated};
  }

  ValueStatus put_stack(const Instruction& instruction, uint64_t site) {
    const auto [addresses, status] = stack_from(site, instruction.size);
    put_tail(instruction, addresses);
    return status;
  }

  void aggregate(uint32_t schema, uint64_t value, uint64_t bucket) {
    effects_.updates.push_back({schema, shape_of(schema).has_fields ? end_record() : Bytes{}, value, bucket});
  }

  void put_in_buffer(size_t place, ByteView bytes) {
    buffers_.resize(std::max(buffers_.size(), place + bytes.size()));
    std::ranges::copy(bytes, &buffers_[place]);
  }

  [[nodiscard]] const MapShape& map_of(const Instruction& instruction) const {
    return *std::ranges::find(program_.maps, instruction.index, &MapShape::id);
  }

  bool put_entry_text(const Instruction& instruction, uint64_t address) {
    const MapShape& map = map_of(instruction);
    const bool is_value = static_cast<uint32_t>(instruction.offset) == map.offset_of(map.keys.size());
    if (is_value) text_.clear();
    Bytes& part = is_value ? text_ : key_;
    const auto [text, status] = read_string(instruction, address);
    append(part, bytes_of(uint64_t{text.size()}));
    append(part, text);
    part.resize(round_up(part.size(), 8));
    return status == ValueStatus::present;
  }

  [[nodiscard]] std::optional<uint64_t> number_in_map() const {
    const auto found = machine_.maps.find(key_);
    return found != machine_.maps.end() ? read_at<uint64_t>(found->second, 0) : std::nullopt;
  }

  std::optional<uint64_t> get_entry(const Instruction& instruction) {
    if (!number_in_map() || map_of(instruction).value != Datum::text) return number_in_map();
    put_in_buffer(text_of_buffer(instruction.size) - sizeof(uint64_t), machine_.maps.at(key_));
    return kBuffersAddress + text_of_buffer(instruction.size);
  }

  void store_entry(const Instruction& instruction, uint64_t number) {
    if (machine_.maps.size() >= machine_.most_entries && !machine_.maps.contains(key_))
      return void(effects_.lost_entries++);
    const ByteView value = map_of(instruction).value == Datum::text ? ByteView(text_) : bytes_of(number);
    machine_.maps[key_].assign(value.begin(), value.end());
  }

  const Program& program_;
  Machine& machine_;
  std::vector<uint64_t> temps_;
  RecordHeader header_{};
  Bytes record_;
  Bytes buffers_;
  Bytes key_;
  Bytes text_;  // the value of the entry
  Effects effects_;
};

}  // namespace

Effects interpret(const Program& program, Machine& machine) { return Interpreter(program, machine).run(); }

}  // namespace weft::ir
