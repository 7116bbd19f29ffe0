// Lowers a probe's condition and actions at one site.
#pragma once

#include "lang/availability.h"
#include "lang/callers.h"
#include "lang/schema_table.h"
#include "lang/site_names.h"
#include "lang/variables.h"

namespace weft::lang {

// What all sites of a probe share.
struct ProbeContext {
  uint32_t probe = 0;
  Variables& variables;
  SchemaTable& schemas;
  Availability& availability;
  CodeByFunction& function_code;
};

// An expression that has no value here is noted in `context.availability`, and is missing on every hit.
Result<CompiledSite> compile_site(const ProbeBody& body, const SiteContext& place,
                                  const ProbeContext& context);

}  // namespace weft::lang
