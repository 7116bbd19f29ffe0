#include "sites/function_code.h"

#include <algorithm>
#include <numeric>

#include "patch/module_code_state.h"
#include "symbols/function_names.h"

namespace weft::sites {
namespace {

using symbols::BlockIndex;
using symbols::Die;
using symbols::kOutermostBlock;

bool has_moving_variable(const symbols::Function& function) {
  for (const symbols::Block& block : function.blocks()) {
    for (const Die& child : block.die.children()) {
      const auto location = child.own_attribute(DW_AT_location);
      if (location && (location->form == DW_FORM_sec_offset || location->form == DW_FORM_loclistx))
        return true;
    }
  }
  return false;
}

// Only GCC records its options, and the others describe calls only when they optimise.
bool is_optimised(const symbols::Unit& unit) {
  const std::string_view producer = unit.root().text(DW_AT_producer);
  if (const size_t level = producer.rfind(" -O"); level != std::string_view::npos)
    return !producer.substr(level).starts_with(" -O0");
  return std::ranges::any_of(unit.functions(), [&](const symbols::Function& function) {
    const Die& die = function.die();
    const bool describes_calls = die.flag(DW_AT_call_all_calls) || die.flag(DW_AT_GNU_all_call_sites);
    return (describes_calls && !unit.is_from_gcc()) || has_moving_variable(function);
  });
}

// GCC drops the markers of a function that it clones at link time. Each change of position is then a
// statement.
bool has_lost_markers(const symbols::Unit& unit, std::span<const FunctionCode::Row> rows) {
  const auto moves_without_marker = [](const FunctionCode::Row& before, const FunctionCode::Row& row) {
    return !row.row->is_statement && row.position() != before.position();
  };
  return unit.root().text(DW_AT_producer).starts_with("GNU GIMPLE") &&
         std::ranges::adjacent_find(rows, moves_without_marker) == rows.end();
}

}  // namespace

FunctionCode::Dialect dialect_of(const symbols::Unit& unit) {
  using Dialect = FunctionCode::Dialect;
  if (!is_optimised(unit)) return Dialect::unoptimised;
  const auto is_no_marker = [](const symbols::LineRow& row) { return !row.is_statement && row.column != 0; };
  // Its other front ends mark no statements.
  const std::string_view producer = unit.root().text(DW_AT_producer);
  const bool can_mark = producer.starts_with("GNU C") || producer.starts_with("GNU GIMPLE");
  if (can_mark && std::ranges::any_of(unit.lines().rows(), is_no_marker)) return Dialect::marked;
  return Dialect::unmarked;
}

FunctionCode::FunctionCode(patch::ModuleCode& code, const symbols::Unit& unit, FileAddress entry,
                           Dialect dialect)
    : dialect_(dialect),
      unit_(unit),
      function_(unit.function_at(entry)),
      ranges_(function_ != nullptr ? function_->ranges() : code.state().module->function_ranges(entry)),
      graph_(code, ranges_),
      loops_(graph_) {
  const symbols::CodeUnit* code_unit = code.state().module->code_unit_at(entry);
  is_part_ = code_unit != nullptr && symbols::role_of(code_unit->name) == symbols::SymbolRole::split_part;
  read_rows(ranges_);
  if (dialect_ == Dialect::marked && has_lost_markers(unit, rows_)) dialect_ = Dialect::unmarked;
  if (function_ != nullptr) read_sources(*code.state().module->state().debug());
  for (Row& row : rows_) {
    row.source = source_around(*row.row);
    row.is_header |= std::ranges::count(sources_[row.source].headers, row.position()) != 0;
  }
  if (dialect_ != Dialect::marked) return;
  read_code_of_lines();
  find_calls_of_parts(*code.state().module);
}

void FunctionCode::read_code_of_lines() {
  for (Index index = 0; index < graph_.size(); index++) {
    const Row* row = row_of(index);
    if (row == nullptr) continue;
    const bool branches = graph_[index].successors.size() + (graph_[index].leaves ? 1 : 0) > 1;
    // A marker is also the row of whatever follows it without a line.
    if (!branches && row->row->is_statement) continue;
    LineCode& line = sources_[row->source].lines[row->row->line];
    line.branches |= branches;
    if (line.works || branches) continue;
    const patch::Trait trait = graph_.trait_of(index);
    line.works = trait == patch::Trait::call || trait == patch::Trait::store;
  }
}

void FunctionCode::read_rows(std::span<const FileRange> ranges) {
  for (const FileRange range : ranges) {
    for (const symbols::LineRow& row : unit_.lines().rows_in(range)) {
      // A statement after another function's last instruction is never reached.
      if (row.ends_sequence || (row.precedes_view_reset && row.address == range.begin)) continue;
      if (const std::optional<Index> index = graph_.index_at(row.address)) rows_.push_back({&row, *index});
    }
  }
  std::ranges::stable_sort(rows_, {}, &Row::instruction);
  rows_before_.assign(graph_.size() + 1, 0);
  for (const Row& row : rows_) rows_before_[row.instruction + 1]++;
  std::partial_sum(rows_before_.begin(), rows_before_.end(), rows_before_.begin());
  if (graph_.entry() && !rows_at(*graph_.entry()).empty())
    rows_[rows_before_[*graph_.entry()]].is_header = true;
}

const FunctionCode::Row* FunctionCode::header_of(BlockIndex copy) const {
  const auto entry =
      copy == kOutermostBlock ? symbols::InlinedEntry{function_->entry()} : function_->entry_of(copy);
  const std::optional<Index> index = entry ? graph_.index_at(entry->address) : std::nullopt;
  if (!index || (copy != kOutermostBlock && !entry->view)) return nullptr;
  const std::span<const Row> rows = rows_at(*index);
  const auto found = std::ranges::find_if(rows, [&](const Row& row) {
    return row.row->is_statement && row.row->view >= entry->view.value_or(0);
  });
  return found != rows.end() ? &*found : nullptr;
}

void FunctionCode::read_sources(symbols::DebugInformation& debug) {
  for (BlockIndex copy = 0; copy < function_->blocks().size(); copy++) {
    if (!function_->blocks()[copy].is_function) continue;
    const Die& die = function_->blocks()[copy].die;
    symbols::SourcePosition declared = debug.declared_at(die);
    Position header{declared.line, static_cast<uint32_t>(die.number(DW_AT_decl_column).value_or(0))};
    // GCC does not say where a lambda is declared.
    if (const Row* row = declared.line == 0 ? header_of(copy) : nullptr) {
      declared = {&unit_.lines(), row->row->file, row->row->line};
      header = row->position();
    }
    const std::string_view path =
        declared.line != 0 ? declared.table->path(declared.file) : std::string_view();
    const SourceId id = source_of_copy_[copy] = add_source({path, declared.line});
    Source& source = sources_[id];
    source.copies.push_back(copy);
    if (std::ranges::count(source.headers, header) == 0) source.headers.push_back(header);
    if (const Row* row =
            copy != kOutermostBlock && function_->continues_its_caller(copy) ? header_of(copy) : nullptr)
      rows_[static_cast<size_t>(row - rows_.data())].continues_call = row->position() == header;
    const bool is_closure = die.name().starts_with("operator()") || die.flag(DW_AT_artificial);
    if (is_closure && copy != kOutermostBlock && id != source_of(kOutermostBlock))
      source.last_line = declared.line;
  }
  find_ends_of_closures();
}

void FunctionCode::find_ends_of_closures() {
  for (const Row& row : rows_) {
    if (&row != row_of(row.instruction)) continue;
    Source& source = sources_[source_of(copy_at(row.instruction))];
    if (source.last_line < row.row->line && unit_.lines().path(row.row->file) == source.function.path)
      source.last_line = row.row->line;
  }
}

FunctionCode::SourceId FunctionCode::add_source(const SourceFunction& function) {
  const auto [known, is_new] = source_ids_.try_emplace(function, static_cast<SourceId>(sources_.size()));
  if (is_new) sources_.push_back({function});
  return known->second;
}

// The last function that is declared before the row, unless that is a closure that has ended.
FunctionCode::SourceId FunctionCode::source_around(const symbols::LineRow& row) {
  const std::string_view path = unit_.lines().path(row.file);
  for (auto after = source_ids_.upper_bound({path, row.line}); after != source_ids_.begin();) {
    const Source& source = sources_[(--after)->second];
    if (source.function.path != path) break;
    if (source.last_line == UINT32_MAX) return after->second;
    if (row.line <= source.last_line && Position{row.line, row.column} >= source.headers.front())
      return after->second;
  }
  return add_source({path, 0});
}

std::span<const FunctionCode::Row> FunctionCode::rows_at(Index index) const {
  return std::span(rows_).subspan(rows_before_[index], rows_before_[index + 1] - rows_before_[index]);
}

const FunctionCode::Row* FunctionCode::row_of(Index index) const {
  return rows_before_[index + 1] != 0 ? &rows_[rows_before_[index + 1] - 1] : nullptr;
}

std::optional<FunctionCode::SourceId> FunctionCode::find(const SourceFunction& function) const {
  const auto found = source_ids_.find(function);
  return found != source_ids_.end() ? std::optional(found->second) : std::nullopt;
}

BlockIndex FunctionCode::copy_at(Index index) const {
  if (function_ == nullptr) return kOutermostBlock;
  return function_->function_around(function_->innermost_block_at(address_of(index)));
}

void FunctionCode::find_calls_of_parts(const symbols::Module& module) {
  for (Index index = 0; index < graph_.size(); index++) {
    const patch::Instruction& instruction = graph_[index].instruction;
    if (instruction.reference != patch::Instruction::Reference::branch || graph_.index_at(instruction.target))
      continue;
    const symbols::CodeUnit* callee = module.code_unit_at(instruction.target);
    if (callee == nullptr || symbols::role_of(callee->name) != symbols::SymbolRole::split_part) continue;
    const symbols::Function* part = module.state().function_at(instruction.target);
    for (Source& source : sources_) {
      if (part != nullptr && !source.copies.empty() &&
          part->die().origin() == function_->blocks()[source.copies.front()].die.origin())
        source.calls_of_part.push_back(index);
    }
  }
}

// The rest of an inner loop's turns is done after it, and often with vectors too.
bool FunctionCode::is_of_inner_loop(const Row& row, Index loop) const {
  return std::ranges::any_of(rows_, [&](const Row& other) {
    return other.row->line == row.row->line && other.source == row.source &&
           loops_.innermost(other.instruction) != loop && loops_.holds(loop, other.instruction);
  });
}

// A loop that calls a function is not vectorised, and intrinsics are the source's own vectors.
std::vector<bool> FunctionCode::find_vector_loops() const {
  std::vector<bool> has_vectors(graph_.size());
  std::vector<bool> has_call(graph_.size());
  std::vector<bool> has_loop(graph_.size());
  for (Index index = 0; index < graph_.size(); index++) {
    const Index loop = loops_.innermost(index);
    if (loop == index && loops_.around(loop) != Loops::kNone) has_loop[loops_.around(loop)] = true;
    if (!graph_[index].instruction.is_call()) continue;
    for (Index outer = loop; outer != Loops::kNone; outer = loops_.around(outer)) has_call[outer] = true;
  }
  for (Index index = 0; index < graph_.size(); index++) {
    const Index loop = loops_.innermost(index);
    if (loop == Loops::kNone || has_call[loop] || has_vectors[loop]) continue;
    const patch::Trait trait = graph_.trait_of(index);
    const Row* row = row_of(index);
    if (trait < patch::Trait::vector_load ||
        (row != nullptr && unit_.lines().base_name(row->row->file).ends_with("intrin.h")))
      continue;
    has_vectors[loop] = !has_loop[loop] || row == nullptr ||
                        (trait != patch::Trait::vector_load && !is_of_inner_loop(*row, loop));
  }
  return has_vectors;
}

bool FunctionCode::is_vectorised(Index index) const {
  for (Index loop = loops_.innermost(index); loop != Loops::kNone; loop = loops_.around(loop)) {
    if (vector_loops_.get([&] { return find_vector_loops(); })[loop]) return true;
  }
  return false;
}

}  // namespace weft::sites
