// One real function's machine code, with the source position of each part of it.
#pragma once

#include <compare>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "sites/loops.h"
#include "symbols/line_sites.h"

namespace weft::sites {

// A function of the source, whatever copies were made of it.
struct SourceFunction {
  std::string_view path;
  uint32_t line = 0;  // of its declaration; 0 for lines that are in no known function

  friend auto operator<=>(const SourceFunction&, const SourceFunction&) = default;
};

struct Position {
  uint32_t line = 0;
  uint32_t column = 0;

  friend auto operator<=>(const Position&, const Position&) = default;
};

class FunctionCode {
 public:
  using SourceId = uint32_t;
  struct LineCode {
    bool branches = false;
    bool works = false;  // it calls or stores
  };
  struct Source {
    SourceFunction function;
    std::vector<symbols::BlockIndex> copies;
    std::vector<Position> headers;       // where GCC marks the start of an inlined copy
    std::map<uint32_t, LineCode> lines;  // those that have instructions
    std::vector<Index> calls_of_part;    // of the rest that GCC has split off the function
    uint32_t last_line = UINT32_MAX;     // of a closure, after which its surroundings go on
  };
  struct Row {
    const symbols::LineRow* row = nullptr;
    Index instruction = 0;
    SourceId source = 0;
    bool is_header = false;       // a call of the function starts here
    bool continues_call = false;  // it looks so, but is where the rest of a split function was put back

    [[nodiscard]] Position position() const { return {row->line, row->column}; }
  };

  // What the compiler's line table is good for.
  enum class Dialect : uint8_t {
    unoptimised,
    marked,    // GCC's: a row for each statement stays where the statement was, also if its code does not
    unmarked,  // only the instructions have lines
  };

  FunctionCode(patch::ModuleCode& code, const symbols::Unit& unit, FileAddress entry, Dialect dialect);

  [[nodiscard]] Dialect dialect() const { return dialect_; }
  [[nodiscard]] const symbols::Unit& unit() const { return unit_; }
  // Null for assembly that the debug information only has lines for.
  [[nodiscard]] const symbols::Function* function() const { return function_; }
  // It is entered in the middle of a call, as a coroutine's resumption is.
  [[nodiscard]] bool is_part() const { return is_part_; }
  [[nodiscard]] const patch::FlowGraph& graph() const { return graph_; }
  [[nodiscard]] const Loops& loops() const { return loops_; }
  [[nodiscard]] FileAddress address_of(Index index) const { return graph_[index].instruction.address; }

  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  [[nodiscard]] std::span<const Row> rows_at(Index index) const;
  // The row that the instruction itself belongs to; null if there is none.
  [[nodiscard]] const Row* row_of(Index index) const;
  // Whether it is in a loop that does the work of several of the source's turns at once.
  [[nodiscard]] bool is_vectorised(Index index) const;

  [[nodiscard]] const std::vector<Source>& sources() const { return sources_; }
  [[nodiscard]] std::optional<SourceId> find(const SourceFunction& function) const;
  // Of a copy of a function.
  [[nodiscard]] SourceId source_of(symbols::BlockIndex copy) const { return source_of_copy_.at(copy); }
  // The real function, or the inlined copy that the instruction was made for.
  [[nodiscard]] symbols::BlockIndex copy_at(Index index) const;

 private:
  void read_rows(std::span<const FileRange> ranges);
  void read_sources(symbols::DebugInformation& debug);
  void find_ends_of_closures();
  void read_code_of_lines();
  void find_calls_of_parts(const symbols::Module& module);
  [[nodiscard]] const Row* header_of(symbols::BlockIndex copy) const;
  SourceId add_source(const SourceFunction& function);
  SourceId source_around(const symbols::LineRow& row);
  [[nodiscard]] bool is_of_inner_loop(const Row& row, Index loop) const;
  [[nodiscard]] std::vector<bool> find_vector_loops() const;

  Dialect dialect_;
  const symbols::Unit& unit_;
  const symbols::Function* function_;
  std::vector<FileRange> ranges_;
  patch::FlowGraph graph_;
  Loops loops_;
  bool is_part_ = false;
  std::vector<Row> rows_;
  std::vector<uint32_t> rows_before_;  // for each instruction and for the end
  std::vector<Source> sources_;
  std::map<SourceFunction, SourceId> source_ids_;
  std::map<symbols::BlockIndex, SourceId> source_of_copy_;
  symbols::Lazy<std::vector<bool>> vector_loops_;
};

// It has a variant that runs the others and then frees the object.
inline bool is_virtual_destructor(const symbols::Die& function) {
  return function.name().starts_with('~') && function.number(DW_AT_virtuality).value_or(0) != 0;
}

FunctionCode::Dialect dialect_of(const symbols::Unit& unit);

}  // namespace weft::sites
