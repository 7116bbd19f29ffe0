// One function's instructions, and which of them can follow which.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "patch/instruction.h"
#include "patch/module_code.h"

namespace weft::patch {

class InstructionMap;

// What ties an instruction to its place, or tells of a transformation.
enum class Trait : uint8_t {
  none,
  call,
  bulk_call,  // of memset or its like, which compilers put in the place of loops
  branch,
  leave,
  load,
  store,
  selection,  // a branch that was turned into arithmetic
  vector_load,
  vector_store,
  vector_arithmetic,
};

class FlowGraph {
 public:
  using Index = uint32_t;
  struct Node {
    Instruction instruction;
    std::vector<Index> successors;
    std::vector<Index> predecessors;
    bool leaves = false;  // by a return or a tail call
  };

  // The first range starts with the entry. Nodes are in the order of their addresses.
  FlowGraph(ModuleCode& code, std::span<const FileRange> ranges);

  [[nodiscard]] Index size() const { return static_cast<Index>(nodes_.size()); }
  const Node& operator[](Index index) const { return nodes_[index]; }
  [[nodiscard]] std::optional<Index> entry() const { return entry_; }
  [[nodiscard]] std::optional<Index> index_at(FileAddress address) const;
  // Whether `from` runs on into `to`, without a jump.
  [[nodiscard]] bool falls_into(Index from, Index to) const;
  // Whether the instruction always runs just after the one before it, and only then.
  [[nodiscard]] bool continues_block(Index index) const;
  [[nodiscard]] Trait trait_of(Index index) const;
  // Of a conditional jump: the condition under which it goes to `to`.
  [[nodiscard]] uint8_t condition_for(Index jump, Index to) const;

 private:
  void link(Index from, FileAddress to);
  void link_direct(Index index);
  void link_indirect(std::span<const Index> jumps);
  void cut_off_padding();
  [[nodiscard]] bool returns(const Instruction& call) const;

  ModuleCode& code_;
  InstructionMap& map_;
  std::vector<Node> nodes_;
  std::optional<Index> entry_;
};

}  // namespace weft::patch
