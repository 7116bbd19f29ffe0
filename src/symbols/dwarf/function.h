// One real function's tree of blocks and inlined copies.
#pragma once

#include <optional>
#include <vector>

#include "symbols/dwarf/die.h"
#include "symbols/lazy.h"

namespace weft::symbols {

// An index into a function's blocks. Parents come before their children.
using BlockIndex = uint32_t;
constexpr BlockIndex kOutermostBlock = 0;

struct Block {
  Die die;
  BlockIndex parent = kOutermostBlock;
  bool is_function = false;  // the real one, or an inlined copy
};

struct InlinedEntry {
  FileAddress address;
  std::optional<uint32_t> view;
};

class Function {
 public:
  Function(Die die, std::vector<FileRange> ranges, std::vector<Block> blocks)
      : die_(die), ranges_(std::move(ranges)), blocks_(std::move(blocks)) {}

  [[nodiscard]] const Die& die() const { return die_; }
  // Compilers list the part with the entry first, unless each basic block is a part.
  void start_with(size_t part) { std::swap(ranges_.front(), ranges_[part]); }
  // The one with the entry first.
  [[nodiscard]] const std::vector<FileRange>& ranges() const { return ranges_; }
  [[nodiscard]] FileAddress entry() const { return ranges_.front().begin; }
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }

  [[nodiscard]] BlockIndex innermost_block_at(FileAddress address) const;
  // The inlined copy or the real function that the block is, or is part of.
  [[nodiscard]] BlockIndex function_around(BlockIndex block) const;
  [[nodiscard]] BlockIndex caller_of(BlockIndex copy) const { return function_around(blocks_[copy].parent); }
  [[nodiscard]] std::optional<InlinedEntry> entry_of(BlockIndex copy) const;
  // GCC splits a function into a head and a rest, and may inline the rest into the head again. That looks
  // like recursion, but is no new call.
  [[nodiscard]] bool continues_its_caller(BlockIndex copy) const;
  // Whether the source calls the function where the inlined copy starts.
  [[nodiscard]] bool is_call(BlockIndex copy) const;

 private:
  // Each stretch runs from its start to the next one's.
  struct Stretches {
    std::vector<FileAddress> starts;
    std::vector<BlockIndex> innermost;
  };

  [[nodiscard]] Stretches divide_into_stretches() const;

  Die die_;
  std::vector<FileRange> ranges_;
  std::vector<Block> blocks_;
  Lazy<Stretches> stretches_;
};

// All that have code, also those inside namespaces, classes and other functions.
std::vector<Function> read_functions(const Die& unit);

// With those of the block's abstract origin that the copy has lost, in the source's order.
std::vector<Die> declarations_in(const Die& block);

}  // namespace weft::symbols
