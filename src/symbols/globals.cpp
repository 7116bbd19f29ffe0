#include "symbols/globals.h"

#include <algorithm>
#include <array>

#include "symbols/dwarf/type_reader.h"
#include "symbols/function_names.h"
#include "symbols/module_state.h"
#include "symbols/thread_locals.h"
#include "symbols/variables.h"

namespace weft::symbols {
namespace {

constexpr std::array<std::pair<std::string_view, int>, 4> kKeywords = {{{"struct ", DW_TAG_structure_type},
                                                                        {"class ", DW_TAG_structure_type},
                                                                        {"union ", DW_TAG_union_type},
                                                                        {"enum ", DW_TAG_enumeration_type}}};

// Without the namespaces that nobody types.
std::string as_typed(std::string name) {
  for (const std::string_view hidden : {"(anonymous namespace)::", "__cxx11::", "__1::"}) {
    for (size_t at = name.find(hidden); at != std::string::npos; at = name.find(hidden, at)) {
      name.erase(at, hidden.size());
    }
  }
  return name;
}

bool has_name(DebugInformation& debug, const NamedDie& entry, const std::string& name) {
  if (!entry.enumeration) return as_typed(debug.qualified_name(entry.die)) == name;
  const std::string own(entry.die.name());
  if (as_typed(debug.qualified_name(entry.enumeration) + "::" + own) == name) return true;
  return !entry.enumeration.flag(DW_AT_enum_class) &&
         as_typed(std::string(debug.scope_of(entry.enumeration)) + own) == name;
}

bool is_value(const Die& die) {
  const int tag = die.tag();
  return tag == DW_TAG_variable || tag == DW_TAG_member || tag == DW_TAG_enumerator ||
         tag == DW_TAG_subprogram;
}

bool has_storage(const Die& die) {
  return die.has_own(DW_AT_location) || die.attribute(DW_AT_const_value) || die.tag() == DW_TAG_subprogram;
}

// The first of the highest rank; rank 0 rules an entry out.
template <typename Rank>
std::optional<NamedDie> best_named(DebugInformation& debug, const std::vector<NamedDie>& entries,
                                   const std::string& name, const Rank& rank_of) {
  std::optional<NamedDie> best;
  int best_rank = 0;
  for (const NamedDie& entry : entries) {
    const int rank = rank_of(entry.die);
    if (rank <= best_rank || !has_name(debug, entry, name)) continue;
    best = entry;
    best_rank = rank;
  }
  return best;
}

trace::TypeRef best_type(DebugInformation& debug, const std::vector<NamedDie>& entries,
                         const std::string& name, int keyword_tag, bool is_c) {
  const auto found = best_named(debug, entries, name, [&](const Die& die) {
    return !is_type_with_keyword(die, keyword_tag, is_c) ? 0 : die.is_declaration() ? 1 : 2;
  });
  return found ? debug.types().read(found->die) : nullptr;
}

std::string_view unqualified(std::string_view name) { return name_components(name).back(); }

// The executable may have copied or overridden a library's variable; the library's GOT says where it is.
TermRef address_in_use(const Image& image, FileAddress address) {
  Module::State& module = image.module->state();
  for (const Symbol& symbol : module.symbols().at(address)) {
    if (image.is_executable || symbol.is_local || symbol.kind != Symbol::Kind::object) continue;
    if (const auto slot = module.got_slot_of(symbol.name)) {
      return terms::load(terms::constant(image.bias.to_runtime(*slot)));
    }
  }
  return terms::constant(image.bias.to_runtime(address));
}

trace::TypeRef type_of_symbol(const Symbol& symbol) {
  if (symbol.is_function()) {
    return std::make_shared<const trace::Type>(
        trace::Type{.kind = trace::TypeKind::function, .name = "void ()", .size = 1});
  }
  // Only the probe can say what the bytes mean.
  trace::Type unknown = *trace::void_type();
  unknown.size = std::min<uint64_t>(symbol.size, UINT32_MAX);
  return std::make_shared<const trace::Type>(std::move(unknown));
}

Pieces pieces_of_symbol(const Image& image, std::span<const Image> process, const Symbol& symbol,
                        uint64_t bits) {
  if (symbol.kind == Symbol::Kind::ifunc) return unsupported(bits);
  const TermRef address = symbol.kind == Symbol::Kind::thread_local_object
                              ? thread_local_address(image, process, symbol.address.value)
                              : address_in_use(image, symbol.address);
  return address != nullptr ? in_memory(address, bits) : unsupported(bits);
}

Variable describe_global(const Image& image, std::span<const Image> process, const NamedDie& entry) {
  DebugInformation& debug = *image.module->state().debug();
  if (entry.enumeration) return describe_enumerator(debug, entry.die, entry.enumeration);
  const Frame frame{image, process};
  if (entry.die.tag() == DW_TAG_subprogram) {
    const std::vector<FileRange> ranges = entry.die.ranges();
    const bool has_code = !ranges.empty() && debug.code().is_code(ranges.front().begin);
    return {std::string(entry.die.name()), debug.types().read(entry.die),
            has_code ? in_memory(frame.runtime_address(ranges.front().begin), 8) : optimised_out(8)};
  }
  Variable variable = describe_variable(frame, entry.die).variable;
  Piece& first = variable.pieces.front();
  const auto address = terms::constant_value(first.term);
  if (first.kind == Piece::Kind::memory && address) {
    const FileAddress in_file = image.bias.to_file(RuntimeAddress(*address));
    first.term = address_in_use(image, in_file);
    // With -g1, a variable has a name and an address only.
    for (const Symbol& symbol : image.module->state().symbols().at(in_file)) {
      if (!entry.die.type() && symbol.kind == Symbol::Kind::object) variable.type = type_of_symbol(symbol);
    }
  }
  return variable;
}

}  // namespace

std::pair<int, std::string_view> split_type_keyword(std::string_view name) {
  for (const auto& [keyword, tag] : kKeywords) {
    if (name.starts_with(keyword)) return {tag, name.substr(keyword.size())};
  }
  return {0, name};
}

bool is_type_with_keyword(const Die& die, int keyword_tag, bool is_c) {
  const int tag = die.tag() == DW_TAG_class_type ? DW_TAG_structure_type : die.tag();
  if (keyword_tag != 0) return tag == keyword_tag;
  if (tag == DW_TAG_typedef || tag == DW_TAG_base_type) return true;
  return !is_c && (die.is_aggregate() || tag == DW_TAG_enumeration_type);
}

trace::TypeRef find_type_anywhere(DebugInformation& debug, std::string_view name) {
  const auto [keyword_tag, plain] = split_type_keyword(name);
  return best_type(debug, debug.find_named_anywhere(unqualified(plain)), as_typed(std::string(plain)),
                   keyword_tag, false);
}

Globals::Globals(const Frame& frame, const Die& function) : frame_(frame), enclosing_scopes_{""} {
  if (!function) return;
  DebugInformation& debug = *frame.module().debug();
  // Under link-time optimisation, the unit that has the code is not the one of the source file.
  for (const Die& die : {function.origin(), frame.function->die().origin(), frame.function->die()}) {
    const Unit* unit = &debug.unit_of(die.unit());
    if (std::ranges::find(file_units_, unit) == file_units_.end()) file_units_.push_back(unit);
  }
  is_c_ = std::ranges::any_of(file_units_, &Unit::is_c);
  const std::string scope = as_typed(std::string(debug.scope_of(function)));
  for (const std::string_view part : name_components(scope)) {
    if (part.empty()) continue;
    enclosing_scopes_.insert(enclosing_scopes_.begin(), enclosing_scopes_.front() + std::string(part) + "::");
  }
}

std::vector<std::string> Globals::meanings_of(std::string_view name) const {
  if (name.starts_with("::")) return {as_typed(std::string(name.substr(2)))};
  std::vector<std::string> meanings;
  meanings.reserve(enclosing_scopes_.size());
  for (const std::string& scope : enclosing_scopes_) meanings.push_back(as_typed(scope + std::string(name)));
  return meanings;
}

std::vector<const Image*> Globals::images() const {
  std::vector<const Image*> images = {&frame_.image};
  for (const Image& image : frame_.process) {
    if (image.module == frame_.image.module) continue;
    images.insert(image.is_executable ? images.begin() + 1 : images.end(), &image);
  }
  return images;
}

// Finds the storage of what may be only a declaration: in another unit, or else by its symbol.
Variable Globals::define(const Image& image, const NamedDie& declared) const {
  if (has_storage(declared.die)) return describe_global(image, frame_.process, declared);
  DebugInformation& debug = *image.module->state().debug();
  const bool is_external = declared.die.flag(DW_AT_external);
  const auto definition = best_named(debug, debug.find_named_anywhere(declared.die.name()),
                                     as_typed(debug.qualified_name(declared.die)), [&](const Die& die) {
                                       if (!is_value(die) || !has_storage(die)) return 0;
                                       if (die.declaration() == declared.die.declaration()) return 2;
                                       return is_external && die.flag(DW_AT_external) ? 1 : 0;
                                     });
  Variable variable = describe_global(image, frame_.process, definition.value_or(declared));
  if (definition || !is_external) return variable;
  const std::string_view linkage_name = declared.die.linkage_name();
  for (const Image* holder : images()) {
    const Symbol* symbol =
        holder->module->state().symbols().find(linkage_name.empty() ? variable.name : linkage_name);
    if (symbol == nullptr || (symbol->is_local && holder->module != image.module)) continue;
    variable.pieces = pieces_of_symbol(*holder, frame_.process, *symbol, variable.type->size * 8);
    break;
  }
  return variable;
}

std::optional<Variable> Globals::find_in_file(const std::string& name) const {
  for (const Unit* unit : file_units_) {
    DebugInformation& debug = *frame_.module().debug();
    const auto found =
        best_named(debug, DebugInformation::find_named(debug.with_imports(*unit), unqualified(name)), name,
                   [](const Die& die) { return !is_value(die)     ? 0
                                               : has_storage(die) ? 2
                                                                  : 1; });
    if (found) return define(frame_.image, *found);
  }
  return std::nullopt;
}

std::optional<Variable> Globals::find_in_image(const Image& image, const std::string& name) const {
  Module::State& module = image.module->state();
  const Symbol* symbol = module.symbols().find_by_source_name(name);
  // Reading a library's debug information takes long, so its symbols must promise something.
  const bool is_near = image.is_executable || image.module == frame_.image.module;
  if (DebugInformation* debug = symbol != nullptr || is_near ? module.debug() : nullptr) {
    const auto found =
        best_named(*debug, debug->find_named_anywhere(unqualified(name)), name, [](const Die& die) {
          return !is_value(die) ? 0 : 1 + (has_storage(die) ? 2 : 0) + (die.flag(DW_AT_external) ? 1 : 0);
        });
    if (found) return define(image, *found);
  }
  if (symbol == nullptr) return std::nullopt;
  const trace::TypeRef type = type_of_symbol(*symbol);
  return Variable{name, type, pieces_of_symbol(image, frame_.process, *symbol, type->size * 8)};
}

std::optional<Variable> Globals::find_variable(std::string_view name) const {
  const std::vector<std::string> meanings = meanings_of(name);
  for (const std::string& meaning : meanings) {
    if (auto found = find_in_file(meaning)) return found;
  }
  for (const Image* image : images()) {
    for (const std::string& meaning : meanings) {
      if (auto found = find_in_image(*image, meaning)) return found;
    }
  }
  return std::nullopt;
}

trace::TypeRef Globals::find_type(std::string_view name) const {
  const std::pair<int, std::string_view> typed = split_type_keyword(name);
  const std::vector<std::string> meanings = meanings_of(typed.second);
  const auto pick = [&](DebugInformation& debug, const std::vector<NamedDie>& entries) -> trace::TypeRef {
    for (const std::string& meaning : meanings) {
      if (trace::TypeRef found = best_type(debug, entries, meaning, typed.first, is_c_)) return found;
    }
    return nullptr;
  };
  trace::TypeRef type;
  for (const Unit* unit : file_units_) {
    DebugInformation& debug = *frame_.module().debug();
    if (type == nullptr)
      type = pick(debug, DebugInformation::find_named(debug.with_imports(*unit), unqualified(typed.second)));
  }
  for (const Image* image : images()) {
    if (type != nullptr && !(type->is_incomplete && typed.first != 0)) break;
    // Any name in parentheses may be asked about, so only a keyword is worth reading other libraries for.
    if (typed.first == 0 && image != &frame_.image && !image->is_executable) continue;
    DebugInformation* debug = image->module->state().debug();
    if (debug == nullptr) continue;
    if (auto found = pick(*debug, debug->find_named_anywhere(unqualified(typed.second))))
      type = std::move(found);
  }
  return type;
}

void Globals::offer_variable_names(NearestNames& nearest) const {
  for (const Unit* own : file_units_) {
    DebugInformation& debug = *frame_.module().debug();
    for (const Unit* unit : debug.with_imports(*own)) {
      for (const auto& [name, entry] : unit->names().entries()) {
        if (entry.enumeration && debug.scope_of(entry.enumeration).empty()) nearest.consider(name);
        if (entry.die.tag() == DW_TAG_variable) nearest.consider(as_typed(debug.qualified_name(entry.die)));
      }
    }
  }
  for (const Symbol& symbol : frame_.module().symbols().all()) {
    const bool is_data =
        symbol.kind == Symbol::Kind::object || symbol.kind == Symbol::Kind::thread_local_object;
    // Functions' static variables have a dot in their symbols.
    if (is_data && symbol.name.find('.') == std::string_view::npos)
      nearest.consider(source_name(symbol.name));
  }
}

}  // namespace weft::symbols
