#include "symbols/scope.h"

#include <algorithm>
#include <map>

#include "symbols/callers.h"
#include "symbols/calling_convention.h"
#include "symbols/dwarf/type_reader.h"
#include "symbols/function_code.h"
#include "symbols/function_names.h"
#include "symbols/globals.h"
#include "symbols/line_sites.h"
#include "symbols/locals.h"
#include "symbols/outer_names.h"
#include "symbols/thread_locals.h"
#include "symbols/tracepoint.h"
#include "symbols/usdt_arguments.h"
#include "symbols/usdt_symbols.h"
#include "trace/code_word.h"
#include "trace/schema.h"

namespace weft::symbols {
namespace {

constexpr size_t kNearestLines = 4;

Variable named_argument(unsigned index, Variable variable) {
  variable.name = "$arg" + std::to_string(index);
  return variable;
}

std::optional<Variable> nth_argument(unsigned index, std::vector<Variable> all) {
  if (index >= all.size()) return std::nullopt;
  return named_argument(index, std::move(all[index]));
}

class SiteScope final : public Scope {
 public:
  SiteScope(Image image, CodeSite site, std::span<const Image> process, TypeFiles type_files = {})
      : image_(std::move(image)),
        site_(std::move(site)),
        process_(process),
        type_files_(std::move(type_files)) {}

  [[nodiscard]] bool has_types() const override { return has_debug_information() || !type_files_.empty(); }
  [[nodiscard]] std::string package() const override { return image_.module->package(); }

  [[nodiscard]] bool has_debug_information() const override { return frame().function != nullptr; }

  [[nodiscard]] std::optional<Error> unreadable_debug_information() const override {
    const Unit* unit = module().debug() != nullptr ? module().debug()->unit_at(site_.address) : nullptr;
    if (unit == nullptr || site_.tracepoint || !unit->is_in_package()) return std::nullopt;
    return error("probe.dwp_unsupported", {{"module", image_.module->path()}});
  }

  [[nodiscard]] std::optional<Variable> find_variable(std::string_view name) const override {
    if (auto value = site_.tracepoint ? find_tracepoint_value(name) : std::nullopt) return value;
    if (auto local = find_local(name)) return local;
    // The C library's is a macro.
    if (auto error_number = name == "errno" ? errno_variable() : std::nullopt) return error_number;
    return globals().find_variable(name);
  }

  [[nodiscard]] trace::TypeRef find_type(std::string_view name) const override {
    trace::TypeRef own = has_debug_information() ? find_own_type(name) : nullptr;
    if (own != nullptr && !own->is_incomplete) return own;
    for (const auto& file : type_files_) {
      if (trace::TypeRef given = file->find_type(name)) return given;
    }
    return has_debug_information() ? own : globals().find_type(name);
  }

  [[nodiscard]] std::vector<Variable> parameters() const override {
    return has_debug_information() ? own_locals().parameters() : std::vector<Variable>();
  }

  [[nodiscard]] std::vector<Variable> locals() const override {
    std::vector<Variable> all = has_debug_information() ? own_locals().variables() : std::vector<Variable>();
    // Those that the macros of <weft/trace.h> declare.
    if (site_.tracepoint) std::erase_if(all, [](const Variable& it) { return it.name.starts_with("weft_"); });
    return all;
  }

  [[nodiscard]] std::optional<Variable> argument(unsigned index) const override {
    if (site_.kind == CodeSite::Kind::usdt) return nth_argument(index, usdt_arguments());
    const bool is_entry = site_.kind == CodeSite::Kind::function_entry;
    const bool has_no_abi = site_.kind == CodeSite::Kind::inlined_entry || (is_entry && !follows_abi());
    if (has_no_abi && has_debug_information()) return nth_argument(index, parameters());
    if (index >= kArgumentRegisters.size() && !frame().position.is_function_entry) return std::nullopt;
    return named_argument(index,
                          {.type = trace::integer_type(8, true), .pieces = integer_argument_home(index)});
  }

  [[nodiscard]] std::vector<Variable> arguments() const override {
    if (site_.kind == CodeSite::Kind::usdt) return usdt_arguments();
    if (has_debug_information() && !is_assembly()) return parameters();
    std::vector<Variable> registers;
    for (unsigned index = 0; index < kArgumentRegisters.size(); index++)
      registers.push_back(*argument(index));
    return registers;
  }

  [[nodiscard]] std::optional<Variable> return_value() const override {
    std::optional<Variable> result = declared_result();
    if (result && site_.has_dropped_result) result->pieces = optimised_out(result->type->size * 8);
    return result;
  }

  [[nodiscard]] std::optional<Variable> errno_variable() const override {
    for (const Image& image : process_.empty() ? std::span(&image_, 1) : process_) {
      if (const TermRef address = errno_address(image, process_)) {
        return Variable{"errno", trace::integer_type(4, true), in_memory(address, 32)};
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] TermRef return_address_slot() const override {
    // This needs no debug information, so it reads none.
    const Frame bare{image_, process_, position()};
    const TermRef frame_address = bare.canonical_frame_address();
    return frame_address != nullptr ? terms::plus(frame_address, 0 - uint64_t{8}) : nullptr;
  }

  [[nodiscard]] std::optional<FileAddress> function_entry() const override {
    if (site_.kind == CodeSite::Kind::function_entry) return site_.address;
    return module().function_entry_of(site_.address);
  }

  [[nodiscard]] uint64_t code_word(RuntimeAddress site) const override {
    const bool may_be_inlined = site_.kind != CodeSite::Kind::function_entry && has_debug_information();
    return word_in_block(site, may_be_inlined ? block() : kOutermostBlock)
        .value_or(trace::own_address_word(site.value));
  }

  [[nodiscard]] std::vector<KnownCaller> known_callers() const override {
    return find_known_callers(image_, site_, [&] { return block(); });
  }

  [[nodiscard]] std::optional<std::vector<RuntimeRange>> code_of(std::string_view function) const override {
    return code_of_function(process_.empty() ? std::span(&image_, 1) : process_, function);
  }

  [[nodiscard]] std::vector<std::string> nearest_variable_names(std::string_view name) const override {
    NearestNames nearest(name);
    if (site_.tracepoint)
      for (const StaticTracepoint::Value& value : site_.tracepoint->values) nearest.consider(value.name);
    for (const Variable& variable : locals()) nearest.consider(variable.name);
    for (const Variable& variable : parameters()) {
      nearest.consider(variable.name);
      if (variable.name != "this" || !variable.type->pointee) continue;
      const trace::TypeRef self = variable.type->pointee();
      for (const trace::Member& member : self->members) nearest.consider(member.name);
    }
    if (nearest.names().empty()) globals().offer_variable_names(nearest);
    return nearest.names();
  }

  [[nodiscard]] std::vector<uint32_t> nearest_lines_with(std::string_view variable) const override {
    std::vector<uint32_t> lines;
    for (const CodeSite& site : other_lines_by_distance()) {
      const auto found = SiteScope(image_, site, process_).find_local(variable);
      if (found && availability_of(*found) != Availability::none) lines.push_back(site.line);
      if (lines.size() == kNearestLines) break;
    }
    std::ranges::sort(lines);
    return lines;
  }

 private:
  [[nodiscard]] Module::State& module() const { return image_.module->state(); }

  [[nodiscard]] trace::TypeRef find_own_type(std::string_view name) const {
    const auto [keyword, plain] = split_type_keyword(name);
    const bool is_c = module().debug()->unit_of(frame().function->die().unit()).is_c();
    for (const Die& die : own_locals().declarations()) {
      if (is_type_with_keyword(die, keyword, is_c) && die.name() == plain)
        return module().debug()->types().read(die);
    }
    return globals().find_type(name);
  }

  [[nodiscard]] CodePosition position() const {
    const bool starts_call =
        site_.kind == CodeSite::Kind::function_entry || site_.kind == CodeSite::Kind::inlined_entry;
    return {site_.address, site_.view, function_entry() == site_.address, starts_call, site_.is_inferred};
  }

  [[nodiscard]] const Function* described_function() const {
    const bool may_be_folded = site_.kind == CodeSite::Kind::function_entry && site_.doubt &&
                               site_.doubt->name == "count.shared_code";
    return may_be_folded ? module().function_named(site_.function, site_.address)
                         : module().function_at(site_.address);
  }

  [[nodiscard]] const Frame& frame() const {
    return frame_.get([&] { return Frame{image_, process_, position(), described_function()}; });
  }

  // The assembler describes a function, but not what it takes or gives.
  [[nodiscard]] bool is_assembly() const {
    return module().debug()->unit_of(frame().function->die().unit()).language() == DW_LANG_Mips_Assembler;
  }

  [[nodiscard]] std::optional<Variable> declared_result() const {
    if (!has_debug_information() || is_assembly()) {
      return Variable{"$retval", trace::integer_type(8, true),
                      in_value(terms::general_register(Register::rax), 64)};
    }
    const Die& function = frame().function->die();
    const trace::TypeRef type = module().debug()->types().read(function.type());
    if (type->kind == trace::TypeKind::void_type) return std::nullopt;
    return Variable{"$retval", type, result_home(*module().debug(), function)};
  }

  [[nodiscard]] bool follows_abi() const {
    const auto entry = function_entry();
    const Symbol* symbol = entry ? module().symbols().function_at(*entry) : nullptr;
    if (symbol != nullptr && role_of(symbol->name) != SymbolRole::function) return false;
    // Clang says so when it changes a local function's parameters.
    if (symbol != nullptr && !symbol->is_local) return true;
    return !has_debug_information() ||
           frame().function->die().number(DW_AT_calling_convention) != uint64_t{DW_CC_nocall};
  }

  [[nodiscard]] BlockIndex block() const {
    const Function& function = *frame().function;
    if (site_.kind == CodeSite::Kind::function_entry) return kOutermostBlock;
    const auto chosen = block_of_scope_key(site_.scope_key);
    return chosen && *chosen < function.blocks().size() ? *chosen
                                                        : function.innermost_block_at(site_.address);
  }

  [[nodiscard]] const Locals& own_locals() const {
    const bool is_line = site_.kind == CodeSite::Kind::instruction && block_of_scope_key(site_.scope_key);
    return locals_.get([&] { return Locals(frame(), block(), follows_abi(), is_line ? site_.line : 0); });
  }

  [[nodiscard]] FindGlobal global_finder() const {
    return [this](std::string_view name) { return globals().find_variable(name); };
  }

  [[nodiscard]] const OuterNames& outer_names() const {
    return outer_names_.get([&] { return OuterNames(frame(), own_locals(), global_finder()); });
  }

  [[nodiscard]] const Globals& globals() const {
    return globals_.get([&] {
      return Globals(frame(), has_debug_information() ? outer_names().outermost_function() : Die());
    });
  }

  [[nodiscard]] std::optional<Variable> find_local(std::string_view name) const {
    if (!has_debug_information()) return std::nullopt;
    std::optional<Variable> found = outer_names().find_variable(name);
    if (block_of_scope_key(site_.scope_key)) return found;
    // Who names an address cannot tell what was inlined there, so the callers' variables count too.
    const Function& function = *frame().function;
    for (BlockIndex outer = block(); !found && function.function_around(outer) != kOutermostBlock;) {
      outer = function.blocks()[function.function_around(outer)].parent;
      const Locals callers(frame(), outer, follows_abi());
      found = OuterNames(frame(), callers, global_finder()).find_variable(name);
    }
    return found;
  }

  [[nodiscard]] std::vector<Variable> usdt_arguments() const {
    std::vector<Variable> arguments = usdt_operands(site_.usdt_arguments);
    if (site_.tracepoint) apply_tracepoint_values(*site_.tracepoint, arguments);
    return arguments;
  }

  [[nodiscard]] std::vector<Variable> usdt_operands(std::string_view text) const {
    const Frame bare{image_, process_, position()};
    return parse_usdt_arguments(
        text, [&](std::string_view word) { return value_of_operand_symbol(bare, *this, word); });
  }

  [[nodiscard]] std::optional<Variable> find_tracepoint_value(std::string_view name) const {
    if (name == trace::kSpanField) return nth_argument(0, usdt_operands(site_.tracepoint->span_operand));
    const std::vector<Variable> values = usdt_arguments();
    const auto found = std::ranges::find(values, name, &Variable::name);
    return found != values.end() ? std::optional(*found) : std::nullopt;
  }

  // The first statement of each other line of the site's function.
  [[nodiscard]] std::vector<CodeSite> other_lines_by_distance() const {
    if (!has_debug_information()) return {};
    const Function& function = *frame().function;
    const LineTable& table = module().debug()->unit_of(function.die().unit()).lines();
    const std::string file = module().debug()->declared_at(own_locals().function()).path();
    std::map<uint32_t, const LineRow*> first_rows;
    for (const FileRange range : function.ranges()) {
      for (const LineRow& row : table.rows_in(range)) {
        if (!row.is_statement || row.line == 0 || table.path(row.file) != file) continue;
        const LineRow*& first = first_rows[row.line];
        if (first == nullptr || row.address < first->address) first = &row;
      }
    }
    LineSites line_sites(module());
    std::vector<CodeSite> sites;
    for (const auto& [line, row] : first_rows) {
      CodeSite site = line_sites.site_of(table, *row);
      const BlockIndex owner = function.function_around(block_of_scope_key(site.scope_key).value_or(0));
      const bool is_same_function = module().function_at(site.address) == &function &&
                                    function.blocks()[owner].die.origin() == own_locals().function().origin();
      if (is_same_function && line != site_.line) sites.push_back(std::move(site));
    }
    std::ranges::stable_sort(sites, {},
                             [&](const CodeSite& site) { return std::abs(int64_t{site.line} - site_.line); });
    return sites;
  }

  Image image_;
  CodeSite site_;
  std::span<const Image> process_;
  TypeFiles type_files_;
  Lazy<Frame> frame_;
  Lazy<Locals> locals_;
  Lazy<OuterNames> outer_names_;
  Lazy<Globals> globals_;
};

}  // namespace

Availability availability_of(const Variable& variable) {
  if (variable.type->kind == trace::TypeKind::unsupported) return Availability::none;
  const auto missing = std::ranges::count_if(variable.pieces, [](const Piece& piece) {
    return piece.kind == Piece::Kind::optimised_out || piece.kind == Piece::Kind::unsupported;
  });
  if (missing == std::ssize(variable.pieces)) return Availability::none;
  return missing == 0 ? Availability::whole : Availability::part;
}

std::unique_ptr<Scope> scope_at(const Image& image, const CodeSite& site, std::span<const Image> process,
                                const TypeFiles& type_files) {
  return std::make_unique<SiteScope>(image, site, process, type_files);
}

}  // namespace weft::symbols
