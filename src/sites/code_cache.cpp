#include "sites/code_cache.h"

#include "patch/module_code_state.h"
#include "sites/marked_runs.h"
#include "sites/unmarked_runs.h"

namespace weft::sites {
namespace {

constexpr size_t kMostKeptInstructions = 40'000;

// A marker has the address of whatever was scheduled next, which may be of another block of the source.
symbols::BlockIndex block_of_own_code(const Run& run, symbols::BlockIndex at_marker) {
  const FunctionCode& code = *run.code;
  const symbols::Function& function = *code.function();
  Index index = run.instruction;
  do {
    const FunctionCode::Row* row = code.row_of(index);
    if (row == nullptr || row->row->line != run.row->line || row->row->file != run.row->file) continue;
    const symbols::BlockIndex block = function.innermost_block_at(code.address_of(index));
    return function.function_around(block) == function.function_around(at_marker) ? block : at_marker;
  } while (++index < code.graph().size() && code.graph().continues_block(index));
  return at_marker;
}

}  // namespace

Holder::Holder(patch::ModuleCode& module_code, const symbols::Unit& unit, FileAddress entry,
               FunctionCode::Dialect dialect)
    : code(module_code, unit, entry, dialect) {
  if (code.dialect() == FunctionCode::Dialect::marked) markers.emplace(code);
}

CodeCache::CodeCache(std::shared_ptr<patch::ModuleCode> code)
    : code_(std::move(code)), module_(*code_->state().module), line_sites_(module_.state()) {}

std::shared_ptr<const Holder> CodeCache::holder_at(FileAddress address) {
  symbols::DebugInformation* debug = module_.state().debug();
  const symbols::Unit* unit = debug != nullptr ? debug->unit_at(address) : nullptr;
  if (unit == nullptr) return nullptr;
  const symbols::Function* function = unit->function_at(address);
  const auto entry = function != nullptr ? function->entry() : module_.state().function_entry_of(address);
  if (!entry) return nullptr;
  if (std::shared_ptr<const Holder> known = holders_[*entry].lock()) return known;
  auto dialect = dialects_.find(unit);
  if (dialect == dialects_.end()) dialect = dialects_.emplace(unit, dialect_of(*unit)).first;
  // Not by make_shared, whose memory the weak pointer would hold on to.
  std::shared_ptr<const Holder> holder =
      std::make_unique<const Holder>(*code_, *unit, *entry, dialect->second);
  holders_[*entry] = recent_.emplace_back(holder);
  for (recent_instructions_ += holder->code.graph().size(); recent_instructions_ > kMostKeptInstructions;
       recent_.pop_front())
    recent_instructions_ -= recent_.front()->code.graph().size();
  return holder;
}

symbols::CodeSite CodeCache::site_of(const Run& run) {
  const FunctionCode& code = *run.code;
  const FileAddress address = code.address_of(run.instruction);
  const symbols::Function* function = code.function();
  symbols::CodeSite site{.address = address};
  if (!run.copy && run.row != nullptr) {
    site = line_sites_.site_of(code.unit().lines(), *run.row);
    if (site.address != address) site.view = UINT32_MAX;
    site.address = address;
    if (function != nullptr)
      site.scope_key =
          symbols::scope_key_of(block_of_own_code(run, *symbols::block_of_scope_key(site.scope_key)));
  } else if (function != nullptr) {
    // The copy's own innermost block, outside whatever it calls inline.
    symbols::BlockIndex block = function->innermost_block_at(address);
    while (block != symbols::kOutermostBlock && function->function_around(block) != run.copy)
      block = function->blocks()[function->function_around(block)].parent;
    if (run.copy && function->function_around(block) != run.copy) block = *run.copy;
    site.scope_key = symbols::scope_key_of(block);
    site.function = line_sites_.name_of(*function, function->function_around(block));
    if (run.row != nullptr && run.row->address == address) site.view = run.row->view;
  } else {
    site.function = module_.state().real_function_name(address);
  }
  site.is_fall_through_only = run.is_fall_through_only;
  site.condition_code = run.condition_code;
  site.is_inferred = run.is_inferred;
  return site;
}

std::vector<std::unique_ptr<SourceRuns>> runs_in(const SourceFunction& function, const Holders& holders) {
  std::vector<const MarkerGraph*> marked;
  std::vector<const FunctionCode*> unmarked;
  for (const std::shared_ptr<const Holder>& holder : holders) {
    if (!holder->code.find(function)) continue;
    if (holder->markers) {
      marked.push_back(&*holder->markers);
    } else {
      unmarked.push_back(&holder->code);
    }
  }
  std::vector<std::unique_ptr<SourceRuns>> runs;
  if (!marked.empty()) runs.push_back(marked_runs(function, marked));
  if (!unmarked.empty()) runs.push_back(unmarked_runs(function, unmarked));
  return runs;
}

Error explain(Doubt doubt, const symbols::CodeSite& site) {
  const std::initializer_list<ErrorField> fields = {{"function", site.function}, {"line", site.line}};
  switch (doubt) {
    case Doubt::vectorised:
      return error("count.vectorised", fields);
    case Doubt::loop_removed:
      return error("count.loop_removed", fields);
    case Doubt::recursion:
      return error("count.recursion_as_loop", fields);
    case Doubt::copied:
      return error("count.copies_unclear", fields);
    case Doubt::merged:
      return error("count.paths_merged", fields);
    case Doubt::dropped:
      return error("count.copy_dropped", fields);
    default:
      return error("count.may_have_moved", fields);
  }
}

}  // namespace weft::sites
