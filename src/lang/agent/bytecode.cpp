#include "lang/agent/bytecode.h"

#include <algorithm>
#include <optional>

namespace weft::agent {
namespace {

struct Form {
  size_t operand_size = 0;
  size_t pops = 0;
  size_t pushes = 0;
};

std::optional<Form> form_of(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case add:
    case sub:
    case mul:
    case div_signed:
    case div_unsigned:
    case rem_signed:
    case rem_unsigned:
    case lsh:
    case rsh_signed:
    case rsh_unsigned:
    case bit_and:
    case bit_or:
    case bit_xor:
    case equal:
    case less_signed:
    case less_unsigned:
      return Form{0, 2, 1};
    case log_not:
    case bit_not:
    case ref8:
    case ref16:
    case ref32:
    case ref64:
      return Form{0, 1, 1};
    case trace:
    case tracenz:
      return Form{0, 2, 0};
    case trace_quick:
    case ext:
    case zero_ext:
      return Form{1, 1, 1};
    case trace16:
    case setv:
      return Form{2, 1, 1};
    case if_goto:
      return Form{2, 1, 0};
    case go_to:
    case tracev:
      return Form{2, 0, 0};
    case const8:
    case pick:
      return Form{1, 0, 1};
    case const16:
    case reg:
    case getv:
      return Form{2, 0, 1};
    case const32:
      return Form{4, 0, 1};
    case const64:
      return Form{8, 0, 1};
    case end:
      return Form{};
    case dup:
      return Form{0, 1, 2};
    case pop:
      return Form{0, 1, 0};
    case swap:
      return Form{0, 2, 2};
    case rot:
      return Form{0, 3, 3};
  }
  return std::nullopt;
}

Error unknown_opcode(uint8_t byte, size_t offset) {
  constexpr uint8_t kPrintf = 0x34;
  if (byte == kPrintf) return error("agent.printf");
  if (byte == 0x01 || (byte >= 0x1b && byte <= 0x1f)) return error("agent.floating_point");
  return error("agent.unknown_opcode", {{"opcode", Hex{byte}}, {"offset", offset}});
}

bool collects(Opcode opcode) {
  using enum Opcode;
  return opcode == trace || opcode == trace_quick || opcode == trace16 || opcode == tracenz ||
         opcode == tracev;
}

class Verifier {
 public:
  explicit Verifier(Purpose purpose) : purpose_(purpose) {}

  Result<Bytecode> run(ByteView bytes) {
    for (ByteReader reader(bytes); reader.remaining() != 0;) WEFT_TRY(decode_step(reader));
    for (size_t index = 0; index < steps_.size(); index++) WEFT_TRY(resolve_jump(index));
    depths_.resize(steps_.size() + 1);
    depths_[0] = 0;
    for (size_t index = 0; index < steps_.size(); index++) {
      if (depths_[index]) WEFT_TRY(follow_stack(index));
    }
    if (depths_.back()) return error("agent.no_end");
    return std::move(steps_);
  }

 private:
  Result<void> decode_step(ByteReader& reader) {
    const size_t offset = reader.offset();
    const auto byte = reader.read<uint8_t>();
    Step step{static_cast<Opcode>(byte)};
    const std::optional<Form> form = form_of(step.opcode);
    if (!form) return unknown_opcode(byte, offset);
    for (const uint8_t part : reader.take(form->operand_size)) step.operand = step.operand << 8 | part;
    if (reader.failed()) return error("agent.no_end");
    if (step.opcode == Opcode::reg && step.operand > kFlagsNumber)
      return error("agent.unknown_register", {{"number", step.operand}});
    if (step.opcode == Opcode::ext && step.operand == 0) return error("agent.no_bits", {{"offset", offset}});
    if (collects(step.opcode) && purpose_ == Purpose::condition)
      return error("agent.condition_collects", {{"offset", offset}});
    steps_.push_back(step);
    offsets_.push_back(offset);
    return {};
  }

  Result<void> resolve_jump(size_t index) {
    Step& step = steps_[index];
    if (!step.is_jump()) return {};
    if (step.operand <= offsets_[index]) return error("agent.backward_jump", {{"offset", offsets_[index]}});
    const auto target = std::ranges::lower_bound(offsets_, step.operand);
    if (target == offsets_.end() || *target != step.operand)
      return error("agent.bad_jump", {{"offset", offsets_[index]}});
    step.operand = static_cast<uint64_t>(target - offsets_.begin());
    return {};
  }

  Result<void> follow_stack(size_t index) {
    const Step& step = steps_[index];
    const Form form = *form_of(step.opcode);
    size_t needed = step.opcode == Opcode::pick ? step.operand + 1 : form.pops;
    if (step.opcode == Opcode::end && purpose_ == Purpose::condition) needed = 1;
    if (*depths_[index] < needed) return error("agent.stack_underflow", {{"offset", offsets_[index]}});
    const size_t depth = *depths_[index] - form.pops + form.pushes;
    if (depth > kMaxStackDepth) return error("agent.stack_overflow", {{"limit", kMaxStackDepth}});
    if (step.is_jump()) WEFT_TRY(arrive(step.operand, depth));
    return step.opcode == Opcode::end || step.opcode == Opcode::go_to ? Result<void>()
                                                                      : arrive(index + 1, depth);
  }

  Result<void> arrive(size_t index, size_t depth) {
    if (depths_[index].value_or(depth) != depth)
      return error("agent.stack_mismatch", {{"offset", offsets_[index]}});
    depths_[index] = depth;
    return {};
  }

  Purpose purpose_;
  Bytecode steps_;
  std::vector<size_t> offsets_;
  std::vector<std::optional<size_t>> depths_;  // before each step that is reached, and past the last
};

}  // namespace

uint8_t Step::load_width() const {
  if (opcode < Opcode::ref8 || opcode > Opcode::ref64) return 0;
  return static_cast<uint8_t>(1U << (static_cast<unsigned>(opcode) - static_cast<unsigned>(Opcode::ref8)));
}

Result<Bytecode> verify(ByteView bytes, Purpose purpose) {
  if (bytes.size() > kMaxBytecodeSize) return error("agent.too_long", {{"limit", kMaxBytecodeSize}});
  return Verifier(purpose).run(bytes);
}

}  // namespace weft::agent
