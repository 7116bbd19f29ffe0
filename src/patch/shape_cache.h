// Remembers what the decoder made of each head of an instruction: its bytes before any displacement or
// immediate. A large program has millions of instructions, and only thousands of heads.
#pragma once

#include <array>
#include <vector>

#include "patch/instruction.h"

namespace weft::patch {

// All that an Instruction needs beyond its address and its numbers.
struct InstructionShape {
  uint8_t length = 0;
  Instruction::Kind kind = Instruction::Kind::plain;
  Instruction::Reference reference = Instruction::Reference::none;
  bool may_change_rsp = false;
  // Of the number that gives the target.
  uint8_t number_offset = 0;
  uint8_t number_size = 0;
  bool number_is_signed = true;
};

class ShapeCache {
 public:
  [[nodiscard]] const InstructionShape* find(ByteView bytes) const {
    Link link = kRoot;
    for (const uint8_t byte : bytes) {
      link = nodes_[link][byte];
      if (link == kUnknown) return nullptr;
      if (link >= kFirstShape) return &shapes_[link - kFirstShape];
    }
    return nullptr;
  }

  // `head` has not been found.
  void add(ByteView head, const InstructionShape& shape) {
    if (nodes_.size() + head.size() > kMostNodes || kFirstShape + shapes_.size() > UINT16_MAX) return;
    Link node = kRoot;
    for (const uint8_t byte : head.first(head.size() - 1)) {
      if (nodes_[node][byte] == kUnknown) {
        nodes_[node][byte] = static_cast<Link>(nodes_.size());
        nodes_.emplace_back();
      }
      node = nodes_[node][byte];
    }
    nodes_[node][head.back()] = static_cast<Link>(kFirstShape + shapes_.size());
    shapes_.push_back(shape);
  }

 private:
  using Link = uint16_t;
  static constexpr Link kRoot = 0;
  static constexpr Link kUnknown = 0;
  static constexpr Link kMostNodes = 8192;
  static constexpr Link kFirstShape = kMostNodes;

  std::vector<std::array<Link, 256>> nodes_{1};
  std::vector<InstructionShape> shapes_;
};

}  // namespace weft::patch
