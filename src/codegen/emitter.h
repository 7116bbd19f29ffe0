// An assembler for code at a known address, which also notes fix-ups and the registers that the code writes.
#pragma once

#include <asmjit/x86.h>

#include <array>
#include <bitset>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "codegen/body.h"
#include "layout/slot_layout.h"

// The offset of a member of the slot, and the member as a memory operand.
#define WEFT_SLOT_OFFSET(member) static_cast<uint32_t>(offsetof(::weft::layout::SlotHead, member))
#define WEFT_SLOT(member) \
  ::weft::codegen::in_slot(WEFT_SLOT_OFFSET(member), sizeof(std::declval<::weft::layout::SlotHead>().member))

namespace weft::codegen {

namespace x86 = asmjit::x86;
namespace Inst = x86::Inst;
using namespace asmjit::x86::regs;
using asmjit::Imm;
using asmjit::Label;
using x86::Gp;
using x86::Mem;

// By register number.
using RegisterMask = std::bitset<16>;
// rax, rcx and rdx: they never hold a temporary, and subroutines overwrite no others.
constexpr RegisterMask kScratchRegisters{0b111};

// Addresses from the first page up to 2^kUserAddressBits are worth trying to read.
constexpr unsigned kUserAddressBits = 47;

constexpr bool fits_int32(uint64_t value) { return value + 0x8000'0000U <= 0xffff'ffffU; }

Mem in_slot(size_t offset, size_t size);
Mem in_slot(const Gp& base, size_t offset, size_t size);
Mem in_slot_scaled(const Gp& index, uint32_t shift, size_t offset, size_t size);
// `memory`, `offset` bytes further on, as an operand of `size` bytes.
Mem part_of(Mem memory, size_t offset, size_t size);
Gp low_bytes(const Gp& reg, size_t size);

// In the order of their addresses.
enum class Section : uint8_t {
  cold,  // short excursions from either of the others
  side,  // what runs after a failure, or while probes are paused
  hot,
};

class Emitter final : public x86::Assembler {
 public:
  // This thread's emitter, emptied and in the hot section.
  static Emitter& start(const Environment& environment, RuntimeAddress at);
  ~Emitter() override;

  [[nodiscard]] const Environment& environment() const { return *environment_; }
  [[nodiscard]] const layout::SlotMap& map() const { return map_; }

  [[nodiscard]] Section current_section() const { return section_; }
  void switch_to(Section section);
  template <typename Emit>
  void out_of_line(Emit emit_path) {
    const Section before = section_;
    switch_to(Section::cold);
    emit_path();
    switch_to(before);
  }
  Label here();
  // By Routine, while the runtime itself is emitted.
  void set_own_routines(std::span<const Label> labels) { own_routines_ = labels; }
  [[nodiscard]] std::span<const Label> own_routines() const { return own_routines_; }

  [[nodiscard]] bool can_reach(RuntimeAddress address) const;
  Mem relative(RuntimeAddress address, size_t size);
  Mem in_header(size_t offset, size_t size) { return relative(environment_->shared_header + offset, size); }
  void call_address(RuntimeAddress target);
  // Leaves the flags alone.
  void move_constant(const Gp& to, uint64_t value);
  // The next instruction may fault.
  void on_fault(const Label& resume) { fixups_.emplace_back(here(), resume); }
  // As layout::LoadSwitch. When it is on, it leads to `watched`.
  struct SwitchLabels {
    Label opcode;
    Label watched;
    Label number;
    Label end;
  };
  SwitchLabels emit_load_switch();
  void reject_bad_address(const Gp& base, int32_t offset, const Gp& spare, const Label& bad);
  void read_ticks_to_rax();
  // Later than the thread's last such reading, however coarse the counter is. Both clobber rdx.
  void read_ordered_ticks_to_rax();
  void turn_ticks_into_nanoseconds();  // in rax. It clobbers rdx
  void push_all(std::initializer_list<Gp> registers);
  // Takes the list that push_all took.
  void pop_all(std::initializer_list<Gp> registers);

  // What the code has done since forget_effects().
  [[nodiscard]] RegisterMask written() const { return written_; }
  [[nodiscard]] bool has_called() const { return has_called_; }
  void forget_effects();
  template <typename Emit>
  void without_effects(Emit emit_path) {
    const std::pair before(written_, has_called_);
    emit_path();
    std::tie(written_, has_called_) = before;
  }

  // The first failure is what finish() returns.
  void fail(Error failure);
  Result<Bytes> finish();
  // These need finish().
  [[nodiscard]] RuntimeAddress address_of(const Label& label) const;
  [[nodiscard]] std::vector<layout::Fixup> fixups() const;
  [[nodiscard]] std::vector<layout::LoadSwitch> load_switches() const;

 private:
  struct Call {
    Label after;
    RuntimeAddress target;
  };
  struct FailureHandler : asmjit::ErrorHandler {
    void handleError(asmjit::Error code, const char* message, asmjit::BaseEmitter* origin) override;
  };

  Emitter() = default;
  void reset(const Environment& environment, RuntimeAddress at);
  void require_reach(RuntimeAddress address);
  asmjit::Error _emit(asmjit::InstId instruction, const asmjit::Operand_& first,
                      const asmjit::Operand_& second, const asmjit::Operand_& third,
                      const asmjit::Operand_* others) override;

  asmjit::CodeHolder holder_;
  FailureHandler failure_handler_;
  const Environment* environment_ = nullptr;
  layout::SlotMap map_{layout::SlotGeometry{}};
  RuntimeAddress at_;
  Label origin_;
  std::span<const Label> own_routines_;
  std::array<asmjit::Section*, 3> sections_{};
  Section section_ = Section::hot;
  std::vector<std::pair<Label, Label>> fixups_;
  std::vector<SwitchLabels> switches_;
  std::vector<Call> calls_;
  RegisterMask written_;
  bool has_called_ = false;
  std::optional<Error> failure_;
};

}  // namespace weft::codegen
