#include "patch/sweep.h"

#include <algorithm>

#include "patch/jump_tables.h"

namespace weft::patch {
namespace {

constexpr int kMostPasses = 4;

class Sweep {
 public:
  Sweep(const CodeStretch& stretch, std::span<const Marks> marks)
      : stretch_(stretch),
        bytes_(stretch.bytes.first(stretch.bytes.size() - stretch.slack)),
        marks_(marks),
        unit_size_(stretch.unit().size()),
        targets_(stretch.bytes.size()) {}

  std::vector<Instruction> run() {
    // A backward branch can show that an earlier part was cut in the wrong places.
    for (int pass = 0; pass < kMostPasses; pass++) {
      cut();
      const auto is_wrong = [&](const Instruction& instruction) { return hides_boundary(instruction); };
      if (std::ranges::none_of(found_, is_wrong)) break;
    }
    if (stretch_.slack != 0) {
      found_.push_back({.address = stretch_.range.begin + bytes_.size(),
                        .length = static_cast<uint32_t>(stretch_.slack),
                        .kind = Instruction::Kind::nop});
    }
    found_.shrink_to_fit();
    return std::move(found_);
  }

 private:
  void cut() {
    found_.clear();
    found_.reserve(bytes_.size() / 3);
    block_start_ = 0;
    reached_ = false;
    for (size_t at = 0; at < bytes_.size(); at = offset(found_.back().end())) {
      reached_ |= is_entered(at);
      if (const size_t size = reached_ ? 0 : table_size(at); size > 0) {
        add_data(at, at + size);
        continue;
      }
      const auto instruction = decode_instruction(bytes_.subspan(at), stretch_.range.begin + at);
      if (instruction && !hides_boundary(*instruction)) {
        add(*instruction);
      } else {
        give_up(at);
      }
    }
  }

  void add(const Instruction& instruction) {
    found_.push_back(instruction);
    if (reached_ && instruction.reference == Instruction::Reference::branch &&
        stretch_.range.contains(instruction.target)) {
      targets_[offset(instruction.target)] = 1;
    }
    if (instruction.is_terminator()) end_block();
  }

  void add_data(size_t begin, size_t end) {
    found_.push_back({.address = stretch_.range.begin + begin,
                      .length = static_cast<uint32_t>(std::min<size_t>(end - begin, UINT32_MAX)),
                      .kind = Instruction::Kind::data});
    end_block();
  }

  void end_block() {
    reached_ = false;
    block_start_ = found_.size();
  }

  // What led here was data too, unless control is known to reach it.
  void give_up(size_t at) {
    size_t end = at + 1;
    while (end < bytes_.size() && !is_entered(end) && end != unit_size_) end++;
    while (!reached_ && block_start_ < found_.size() && found_[block_start_].is_filler()) block_start_++;
    if (!reached_ && block_start_ < found_.size()) {
      at = offset(found_[block_start_].address);
      found_.resize(block_start_);
    }
    add_data(at, end);
  }

  [[nodiscard]] bool hides_boundary(const Instruction& instruction) const {
    const size_t begin = offset(instruction.address);
    const size_t end = begin + instruction.length;
    const uint8_t* targets = targets_.data();
    for (size_t at = begin + (bytes_[begin] == kLockPrefix ? 2 : 1); at < end; at++) {
      if (targets[at] != 0) return true;
    }
    return false;
  }

  // The size of a jump table that is kept here, in the code that it leads to.
  [[nodiscard]] size_t table_size(size_t at) const {
    if ((marks_[at] & (kReferenced | kGuessed)) == 0) return 0;
    const ByteView entries = bytes_.subspan(at);
    const FileAddress base = stretch_.range.begin + at;
    for (const size_t width : {sizeof(int32_t), sizeof(uint64_t)}) {
      size_t count = 0;
      for (; (count + 1) * width <= entries.size() && !is_entered(at + count * width); count++) {
        const FileAddress target = width == sizeof(int32_t)
                                       ? *relative_entry(entries, count, base)
                                       : FileAddress(*read_at<uint64_t>(entries, count * width));
        if (!stretch_.range.contains(target)) break;
      }
      if (count >= 2) return count * width;
    }
    return 0;
  }

  [[nodiscard]] bool is_entered(size_t at) const { return targets_[at] != 0 || (marks_[at] & kEntered) != 0; }
  [[nodiscard]] size_t offset(FileAddress address) const { return address - stretch_.range.begin; }

  const CodeStretch& stretch_;
  ByteView bytes_;
  std::span<const Marks> marks_;
  size_t unit_size_;
  Bytes targets_;  // of the branches in code that is reached
  std::vector<Instruction> found_;
  size_t block_start_ = 0;
  bool reached_ = false;
};

}  // namespace

std::vector<Instruction> sweep(const CodeStretch& stretch, std::span<const Marks> marks) {
  return Sweep(stretch, marks).run();
}

}  // namespace weft::patch
