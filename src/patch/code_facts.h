// What is known about each byte of a module's code, by its offset in that code.
//
// A scan of the whole module finds millions of facts, and one probe needs a few dozen. So they are only
// listed under the page that they concern, and a page is worked out when it is first asked about.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

namespace weft::patch {

using Marks = uint8_t;
constexpr Marks kEntered = 1;        // by a call, a table, a stored pointer or the unwinder
constexpr Marks kReferenced = 2;     // its address is taken, as code or as data
constexpr Marks kBranchTarget = 4;   // of a direct branch
constexpr Marks kRead = 8;           // by a RIP-relative operand
constexpr Marks kRseq = 16;          // a restartable sequence, or its signature
constexpr Marks kSignalReturn = 32;  // unwinders know the stub by its bytes
constexpr Marks kRelocated = 64;     // the loader writes here
constexpr Marks kGuessed = 128;      // some bytes of code spell its address; gone once it is analysed
constexpr Marks kUntouchable = kRseq | kSignalReturn | kRelocated;

// Bytes that would be a 32-bit distance to `target`, or its address, if an instruction holds them as one.
struct Suspect {
  enum class Kind : uint8_t { call, jump, operand, address };

  size_t source = 0;
  size_t target = 0;
  Kind kind = Kind::call;
};

class CodeFacts {
 public:
  static constexpr size_t kMostCode = UINT32_MAX;

  explicit CodeFacts(size_t code_size) : pages_(code_size / kPageBytes + 1) {}

  void mark(size_t offset, Marks marks);
  void unmark(size_t begin, size_t end, Marks marks);
  [[nodiscard]] Marks marks(size_t offset) const { return marks_of(offset)[offset % kPageBytes]; }
  [[nodiscard]] std::vector<Marks> marks(size_t begin, size_t end) const;

  // It is kEntered other than by a call.
  void add_way_in(size_t offset);
  [[nodiscard]] bool is_way_in(size_t offset) const;

  // All are added before any is asked for.
  void add(const Suspect& suspect) {
    const size_t key = (suspect.target % kPageBytes) << kKindBits | static_cast<size_t>(suspect.kind);
    pages_[suspect.target / kPageBytes].suspects.push_back(
        {static_cast<uint32_t>(suspect.source), static_cast<uint16_t>(key)});
  }
  // By target, and a target's calls first.
  std::vector<Suspect> suspects_into(size_t begin, size_t end);

  // Jump tables, by numbers of the caller's, that may lead near the offset.
  void add_table(size_t offset, uint32_t table);
  std::vector<uint32_t> take_tables_near(size_t begin, size_t end);

 private:
  static constexpr unsigned kKindBits = 2;
  static constexpr size_t kPageBytes = size_t{1} << (16 - kKindBits);

  struct [[gnu::packed]] PackedSuspect {
    uint32_t source;
    uint16_t target_and_kind;
  };
  struct Note {
    uint16_t offset;
    Marks marks;
  };
  struct Page {
    std::unique_ptr<std::array<Marks, kPageBytes>> marks;  // null until they are asked for
    std::vector<Note> notes;                               // the marks until then
    std::vector<uint16_t> ways_in;
    std::deque<PackedSuspect> suspects;
    bool is_sorted = false;
    std::vector<uint32_t> tables;
  };

  [[nodiscard]] Marks* marks_of(size_t offset) const {
    Page& page = pages_[offset / kPageBytes];
    if (!page.marks) open(page);
    return page.marks->data();
  }
  static void open(Page& page);

  mutable std::vector<Page> pages_;
};

}  // namespace weft::patch
