// Binds a probe to its sites: checks its types and lowers it to IR.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lang/ir.h"
#include "lang/probe.h"
#include "symbols/scope.h"

namespace weft::lang {

// A function that `within` names, in one process.
struct EnclosingFunction {
  std::optional<std::vector<RuntimeRange>> code;  // nothing if there is no such function
  std::optional<uint32_t> local;                  // if all of its calls are followed: see within.h
};
using EnclosingFunctions = std::map<std::string, EnclosingFunction>;

// The thread's words in which a watchpoint's program finds its hit.
enum WatchLocal : uint32_t { kWatchOld, kWatchHasOld, kWatchNew, kWatchHasNew, kWatchPlace, kWatchCaller };

struct SiteContext {
  const symbols::Scope* scope = nullptr;
  const symbols::CodeSite* site = nullptr;  // for a return probe, the function's entry
  RuntimeAddress address;                   // of `site`
  // Optional, for a site in the body of a real function and not of an inlined copy: the scope at that
  // function's entry. With it, any NAME@entry works there.
  const symbols::Scope* entry_scope = nullptr;
  // Optional. With it, the schema of the site's events gets a copy, completed with origins.
  const trace::Scene* scene = nullptr;
  // With `scene`: the scope of one who knows only the address, and so takes the innermost inlined copy.
  const symbols::Scope* address_scope = nullptr;
  const EnclosingFunctions* enclosing = nullptr;
  trace::TypeRef watched_type;
  bool is_global = false;  // names are those of the whole process, which has debug information
};

struct CompiledSite {
  // A return probe's program runs as if at the function's `ret`: rsp points to the return address.
  ir::Program program;
  // To run at Scope::function_entry(), if `program` reads entry values or the duration.
  std::optional<ir::Program> on_entry;
};

struct CompiledProbe {
  std::vector<CompiledSite> sites;  // one for each place
  // Those that no earlier call returned. Sites share a schema or an aggregation where they can.
  std::vector<trace::Schema> new_schemas;
  std::vector<trace::Aggregation> new_aggregations;
};

struct Watched {
  trace::TypeRef type;
  ir::Program program;  // puts the address into the thread's word 0, unless it has none
};

class Variables;

constexpr size_t kSitesAskedForTypes = 64;

// One for a recording: it numbers schemas from 1, and the variables of `set`.
class Compiler {
 public:
  // `probes` are all of the recording's, since one may read a variable that another sets. Their ids are
  // their positions, from 1. Variables are numbered from `first_variable`.
  static Result<Compiler> create(std::vector<Probe> probes, uint32_t first_variable, uint32_t variable_count);
  Compiler(Compiler&& other) noexcept;
  ~Compiler();

  // A name that is unknown or optimised out at every place is an error. If that is so at only some, the
  // value is missing there. May be called again for a probe, with the places in a library loaded later.
  Result<CompiledProbe> compile(uint32_t probe_id, std::span<const SiteContext> places);
  // Whether the probe sets a variable of which nothing has told yet what it holds.
  [[nodiscard]] bool sets_untyped_variable(uint32_t probe_id) const;
  // Lets such probes tell, at some of their sites, before any probe that reads the variable is compiled.
  void find_types(const std::map<uint32_t, std::span<const SiteContext>>& places_by_probe);
  Result<Watched> find_watched(const Probe& probe, const SiteContext& place);
  // An id for a schema that is made elsewhere.
  uint32_t reserve_schema();

  // While the recording runs: `probe_id` is the next one, or that of a forgotten probe with the same text.
  Result<void> add_probe(uint32_t probe_id, const Probe& probe);
  // Its schemas and variables keep their numbers.
  void forget_probe(uint32_t probe_id);

  struct Checkpoint {
    size_t probes = 0;
    std::shared_ptr<const Variables> variables;
    size_t schemas = 0;
  };
  [[nodiscard]] Checkpoint checkpoint() const;
  void roll_back_to(const Checkpoint& checkpoint);

 private:
  struct State;
  explicit Compiler(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace weft::lang
