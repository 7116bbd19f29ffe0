#include "lang/compiler.h"

#include <bit>

#include "lang/binder.h"
#include "lang/limits.h"
#include "lang/site_compiler.h"
#include "lang/state_actions.h"

namespace weft::lang {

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
      readings.emplace(types, WEFT_TRY(parse_body(body->source, body->start, *body, types)));
    }
    return &readings.at(types);
  }
};

struct Compiler::State {
  Variables variables;
  std::vector<ProbeState> probes;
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
  auto state = std::make_unique<State>(State{{first_variable, variable_count}});
  for (const Probe& probe : probes) WEFT_TRY(state->variables.define(*probe.body));
  for (Probe& probe : probes) {
    WEFT_TRY(state->variables.check_uses(*probe.body));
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

bool Compiler::sets_untyped_variable(uint32_t probe_id) const {
  const ProbeBody* body = state_->probes.at(probe_id - 1).body.get();
  return body != nullptr && std::ranges::any_of(body->actions, [&](const Action& action) {
           return action.kind == Action::Kind::set && !state_->variables.find(action.name)->holds;
         });
}

// A value may come from another variable, whose own `set` comes later.
void Compiler::find_types(const std::map<uint32_t, std::span<const SiteContext>>& places_by_probe) {
  constexpr int kRounds = 3;
  for (int round = 1; round <= kRounds; round++) {
    for (const auto& [id, places] : places_by_probe) {
      for (const SiteContext& place : places) {
        if (!sets_untyped_variable(id)) break;
        if (const Result<const ProbeBody*> body = state_->probes.at(id - 1).body_at(place))
          find_variable_types(**body, place, state_->variables, round == kRounds);
      }
    }
  }
}

Result<Watched> Compiler::find_watched(const Probe& probe, const SiteContext& place) {
  const ProbeBody& body = *probe.watched;
  const SiteNames names(place, false, true);
  Availability availability;
  CodeByFunction function_code;
  const Value value = WEFT_TRY(Binder(body.source, names, state_->variables, availability, function_code)
                                   .bind_untyped(*body.condition));
  const NodeRef address = address_of(value);
  if (!address || value.bit_field_size != 0 || address->uses_registers)
    return body.source.blame(body.condition->span, error("probe.no_address"));
  IrBuilder builder(0);
  const ir::Label done = builder.new_label();
  builder.emit({.op = ir::Op::set_local, .a = builder.evaluate(address, done)});
  builder.define(done);
  // A symbol without a type still has bits.
  const bool is_untyped = value.type->kind == trace::TypeKind::void_type &&
                          std::has_single_bit(value.type->size) && value.type->size <= 8;
  return Watched{is_untyped ? trace::styled(trace::integer_type(value.type->size, false), trace::Style::hex)
                            : value.type,
                 builder.finish()};
}

Result<void> Compiler::add_probe(uint32_t probe_id, const Probe& probe) {
  if (probe_id > kMaxProbes) return error("probe.too_many_probes", {{"limit", kMaxProbes}});
  Variables variables = state_->variables;
  WEFT_TRY(variables.define(*probe.body));
  WEFT_TRY(variables.check_uses(*probe.body));
  state_->variables = std::move(variables);
  state_->probes.resize(std::max<size_t>(state_->probes.size(), probe_id));
  state_->probes[probe_id - 1] = {.body = probe.body};
  return {};
}

void Compiler::forget_probe(uint32_t probe_id) { state_->probes.at(probe_id - 1) = {}; }

Compiler::Checkpoint Compiler::checkpoint() const {
  return {state_->probes.size(), std::make_shared<const Variables>(state_->variables),
          state_->schemas.size()};
}

void Compiler::roll_back_to(const Checkpoint& checkpoint) {
  state_->probes.resize(checkpoint.probes);
  state_->variables = *checkpoint.variables;
  state_->schemas.keep_first(checkpoint.schemas);
}

}  // namespace weft::lang
