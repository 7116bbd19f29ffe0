// A module's instructions, and every known way in which control reaches them.
//
// Decoding a whole module is too slow for one probe. So one pass over the bytes notes everything that looks
// like a long branch, and only the code that seems to lead into a function is decoded along with it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "patch/code_facts.h"
#include "patch/instruction.h"
#include "symbols/module.h"

namespace weft::patch {

// How far a short branch leads, from its first byte, rounded up.
constexpr uint64_t kShortBranchSpan = 144;

struct Branch {
  FileAddress target;
  FileAddress source;

  friend auto operator<=>(const Branch&, const Branch&) = default;
};

// A code unit with the gap after it, or the gap at the start of a section.
struct CodeStretch {
  FileRange range;
  FileAddress unit_end;  // range.begin if there is no unit
  ByteView bytes;
  size_t slack = 0;                       // how many of the last bytes lie between two sections
  std::vector<Instruction> instructions;  // they cover `range`, once it is decoded
  std::vector<Branch> arrivals;           // direct jumps to anywhere but its start
  bool has_indirect_jump = false;
  bool opaque = false;  // it computes a jump in a way that could lead to any instruction of the unit
  bool analysed = false;

  [[nodiscard]] FileRange unit() const { return {range.begin, unit_end}; }
  // The index of the instruction that holds this byte.
  [[nodiscard]] size_t index_of(FileAddress address) const;
  [[nodiscard]] const Instruction& holding(FileAddress address) const {
    return instructions[index_of(address)];
  }
  [[nodiscard]] ByteView bytes_of(const Instruction& instruction) const {
    return bytes.subspan(instruction.address - range.begin, instruction.length);
  }
  [[nodiscard]] std::span<const Branch> branches_to(FileAddress address) const;
};

class InstructionMap {
 public:
  // `system_calls` are where the bytes of a `syscall` are.
  InstructionMap(const symbols::Module& module, std::span<const FileAddress> system_calls);

  [[nodiscard]] const symbols::Module& module() const { return module_; }
  [[nodiscard]] bool is_code(FileAddress address) const { return offset_of(address).has_value(); }
  [[nodiscard]] ByteView bytes(FileRange range) const;
  // What the program finds in the eight bytes at `address`, if that is an address in this module.
  [[nodiscard]] std::optional<FileAddress> pointer_at(FileAddress address) const;
  // The next address after this one that a lea takes.
  [[nodiscard]] FileAddress next_taken_address(FileAddress address) const;

  // These give null outside code. An analysed stretch has all its arrivals and marks.
  const CodeStretch* decoded_at(FileAddress address);
  const CodeStretch* analysed_at(FileAddress address);
  // Those with a byte within `distance` of `address`.
  std::vector<const CodeStretch*> analysed_around(FileAddress address, uint64_t distance);
  // Null unless an instruction starts here. It has not been analysed.
  const Instruction* decoded_instruction(FileAddress address);
  // The calls and jumps that name this address.
  std::vector<Instruction> direct_branches_to(FileAddress target);

  [[nodiscard]] Marks marks(FileAddress address) const;
  [[nodiscard]] Marks marks(FileRange range) const;
  // Whether control may arrive in a way that cannot be redirected.
  [[nodiscard]] bool is_pinned(const CodeStretch& stretch, FileAddress address) const;
  // For the start of a stretch: whether nothing but direct calls and jumps is known to lead there.
  bool is_only_branched_to(FileAddress start);
  // Whether a branch leads into the middle of it, as one does to skip a lock prefix.
  [[nodiscard]] bool is_split(const Instruction& instruction) const;

 private:
  struct Area {
    FileRange range;
    ByteView bytes;
    size_t offset = 0;        // of its first byte in `facts_`
    FileAddress section_end;  // what follows only aligns the next section
  };
  struct RelativeTable {
    FileAddress base;
    size_t sure_entries = 0;
  };

  static std::vector<Area> areas_of(const symbols::Module& module);
  void cut_stretches(const Area& area);
  [[nodiscard]] std::optional<size_t> offset_of(FileAddress address) const {
    const uint64_t offset = address - largest_.range.begin;
    return offset < largest_.bytes.size() ? largest_.offset + offset : offset_in_any_area(address);
  }
  [[nodiscard]] std::optional<size_t> offset_in_any_area(FileAddress address) const;
  [[nodiscard]] FileAddress address_of(size_t offset) const;
  CodeStretch* stretch_at(FileAddress address);
  std::span<CodeStretch> stretches_around(FileRange range, uint64_t distance);
  void mark(FileAddress address, Marks marks);
  void mark(FileRange range, Marks marks);

  void decode(CodeStretch& stretch);
  void note_references(const CodeStretch& stretch, const Instruction& instruction);
  void analyse(CodeStretch& stretch);
  void check_suspects(const CodeStretch& stretch);
  void check_suspect(const Suspect& suspect);
  void find_reached(CodeStretch& stretch);

  // In module_scan.cpp.
  void scan(std::span<const FileAddress> system_calls);
  void scan_distances(const Area& area);
  void scan_signal_returns(std::span<const FileAddress> system_calls);
  void scan_relocations();
  void scan_absolute_addresses();
  void scan_exported_symbols();
  void scan_relative_tables();
  void follow_table_past_its_end(const RelativeTable& table);
  void note_way_in(FileAddress target);
  void note_code_pointer(FileAddress place, FileAddress target);
  void note_rseq_descriptor(FileAddress descriptor, FileAddress start);

  const symbols::Module& module_;
  std::vector<Area> areas_;
  Area largest_;
  std::vector<CodeStretch> stretches_;
  CodeStretch* last_found_ = nullptr;
  CodeFacts facts_;
  std::vector<FileAddress> taken_addresses_;
  std::vector<RelativeTable> tables_;
};

}  // namespace weft::patch
