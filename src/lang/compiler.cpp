#include "lang/compiler.h"

#include "base/names.h"
#include "lang/limits.h"
#include "lang/site_compiler.h"

namespace weft::lang {
namespace {

Result<VariableNumbers> number_variables(std::span<const Probe> probes, uint32_t first, uint32_t count,
                                         VariableNumbers numbers = {}) {
  for (const Probe& probe : probes) {
    for (const Action& action : probe.body->actions) {
      if (action.kind != Action::Kind::set) continue;
      numbers.try_emplace(action.variable, first + numbers.size());
      if (numbers.size() > count)
        return probe.body->source.blame(action.span, error("probe.too_many_variables", {{"limit", count}}));
    }
  }
  return numbers;
}

Result<void> check_variables_are_set(const ProbeBody& body, const VariableNumbers& numbers) {
  for (const auto& [name, span] : body.dollar_names) {
    if (numbers.contains(name) || find_builtin(name)) continue;
    NearestNames nearest("$" + name);
    for (const auto& [known, number] : numbers) nearest.consider("$" + known);
    for (const std::string& known : builtin_names()) nearest.consider("$" + known);
    return body.source.blame(span, error("probe.variable_never_set", {{"nearest", nearest.names()}}));
  }
  return {};
}

}  // namespace

struct ProbeState {
  std::shared_ptr<const ProbeBody> body;
  // The body read again for sites where some of its ambiguous names are types.
  std::map<std::set<std::string>, ProbeBody> readings;
  Availability availability;

  Result<const ProbeBody*> body_at(const SiteContext& place) {
    std::set<std::string> types;
    for (const std::string& name : body->ambiguous_names)
      if (SiteNames(place, body->at_return, false).is_type(name)) types.insert(name);
    if (types.empty()) return body.get();
    if (!readings.contains(types)) {
      ProbeBody reading = WEFT_TRY(parse_body(body->source, body->start, body->at_return, types));
      reading.at_unwind = body->at_unwind;
      readings.emplace(types, std::move(reading));
    }
    return &readings.at(types);
  }
};

struct Compiler::State {
  std::vector<ProbeState> probes;
  VariableNumbers variables;
  uint32_t first_variable = 0;
  uint32_t variable_count = 0;
  SchemaTable schemas;

  Result<CompiledSite> compile_place(uint32_t probe_id, const SiteContext& place,
                                     CodeByFunction& function_code) {
    ProbeState& probe = probes.at(probe_id - 1);
    const ProbeBody* body = WEFT_TRY(probe.body_at(place));
    return compile_site(*body, place, {probe_id, variables, schemas, probe.availability, function_code});
  }

  Result<CompiledProbe> compile_places(uint32_t probe_id, std::span<const SiteContext> places) {
    Availability& availability = probes.at(probe_id - 1).availability;
    CodeByFunction function_code;
    CompiledProbe compiled;
    compiled.sites.reserve(places.size());
    for (const SiteContext& place : places) {
      availability.move_to_place(compiled.sites.size());
      compiled.sites.push_back(WEFT_TRY(compile_place(probe_id, place, function_code)));
    }
    if (const std::optional<size_t> place = availability.start_explaining()) {
      WEFT_TRY(compile_place(probe_id, places[*place], function_code));
      return availability.explanation();
    }
    return compiled;
  }
};

Compiler::Compiler(std::unique_ptr<State> state) : state_(std::move(state)) {}
Compiler::Compiler(Compiler&& other) noexcept = default;
Compiler::~Compiler() = default;

Result<Compiler> Compiler::create(std::vector<Probe> probes, uint32_t first_variable,
                                  uint32_t variable_count) {
  if (probes.size() > kMaxProbes) return error("probe.too_many_probes", {{"limit", kMaxProbes}});
  auto state = std::make_unique<State>();
  state->first_variable = first_variable;
  state->variable_count = variable_count;
  state->variables = WEFT_TRY(number_variables(probes, first_variable, variable_count));
  for (Probe& probe : probes) {
    WEFT_TRY(check_variables_are_set(*probe.body, state->variables));
    state->probes.push_back({.body = std::move(probe.body)});
  }
  return Compiler(std::move(state));
}

uint32_t Compiler::reserve_schema() { return state_->schemas.reserve(); }

Result<CompiledProbe> Compiler::compile(uint32_t probe_id, std::span<const SiteContext> places) {
  Result<CompiledProbe> compiled = state_->compile_places(probe_id, places);
  if (compiled) {
    state_->schemas.commit(*compiled);
  } else {
    state_->schemas.roll_back();
    state_->probes.at(probe_id - 1).availability.forget_absences();
  }
  return compiled;
}

Result<void> Compiler::add_probe(uint32_t probe_id, const Probe& probe) {
  if (probe_id > kMaxProbes) return error("probe.too_many_probes", {{"limit", kMaxProbes}});
  VariableNumbers variables = WEFT_TRY(
      number_variables({&probe, 1}, state_->first_variable, state_->variable_count, state_->variables));
  WEFT_TRY(check_variables_are_set(*probe.body, variables));
  state_->variables = std::move(variables);
  state_->probes.resize(std::max<size_t>(state_->probes.size(), probe_id));
  state_->probes[probe_id - 1] = {.body = probe.body};
  return {};
}

void Compiler::forget_probe(uint32_t probe_id) { state_->probes.at(probe_id - 1) = {}; }

Compiler::Checkpoint Compiler::checkpoint() const {
  return {state_->probes.size(), state_->variables.size(), state_->schemas.size()};
}

void Compiler::roll_back_to(Checkpoint checkpoint) {
  state_->probes.resize(checkpoint.probes);
  std::erase_if(state_->variables, [&](const auto& entry) {
    return entry.second >= state_->first_variable + checkpoint.variables;
  });
  state_->schemas.keep_first(checkpoint.schemas);
}

}  // namespace weft::lang
