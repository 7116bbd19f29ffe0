// Lowers the actions that keep something for later hits: `set`, `delete`, `begin` and `end`.
#pragma once

#include "lang/binder.h"
#include "lang/site_compiler.h"

namespace weft::lang {

// Each jumps to `if_failed` if a key or a value is missing.
class StateActions {
 public:
  StateActions(const ProbeBody& body, const ProbeContext& context, Binder& binder, IrBuilder& builder)
      : body_(body), context_(context), binder_(binder), builder_(builder) {}

  void set(const Action& action, ir::Label if_failed);
  void remove(const Action& action, ir::Label if_failed);
  void begin(const Action& action, ir::Label if_failed);
  // Gives the span's duration, and counts its own fault.
  Value end(const Action& action);

 private:
  std::optional<MapEntry> entry_of(const Action& action, Variable& variable, ir::Label if_failed);
  // Puts the word in the span's place, where 0 stands for none, and gives the one that was there.
  NodeRef exchange_span(const MapEntry& entry, const NodeRef& word, ir::Label if_failed);
  void tally(const Action& action, trace::SpanTally what);

  const ProbeBody& body_;
  const ProbeContext& context_;
  Binder& binder_;
  IrBuilder& builder_;
};

// Fixes what the variables hold that the probe sets, as far as this site tells.
void find_variable_types(const ProbeBody& body, const SiteContext& place, Variables& variables,
                         bool may_guess);

}  // namespace weft::lang
