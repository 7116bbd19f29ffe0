// The input is a file of probes. Each is compiled for places in the subject, whatever its location says.
#include <deque>

#include "support/back_ends.h"
#include "support/subject.h"
#include "targets.h"

namespace weft::fuzz {
namespace {

class SubjectPlaces {
 public:
  SubjectPlaces() {
    const symbols::Module& module = *subject().module;
    const symbols::CodeSite fill = module.find_functions("fill").at(0);
    entries_ = {place_at(fill), place_at(module.find_functions("Order::act").at(0))};
    const symbols::CodeSite inlined = module.find_functions("helper").at(0);
    insides_ = {place_at(must(module.site_at(inlined.address))), place_at(inlined)};
    insides_[0].entry_scope = entries_[0].scope;
    for (lang::SiteContext* place : {entries_.data(), insides_.data()}) {
      place->scene = &scene_;
      place->address_scope = place->scope;
    }
  }

  [[nodiscard]] std::span<const lang::SiteContext> of(const lang::Location& location) const {
    const std::span places = location.kind == lang::Location::Kind::line ? insides_ : entries_;
    return places.first(location.name.find('*') != std::string::npos ? 2 : 1);
  }

 private:
  lang::SiteContext place_at(const symbols::CodeSite& site) {
    sites_.push_back(site);
    scopes_.push_back(symbols::scope_at(subject(), sites_.back(), {&subject(), 1}));
    return {scopes_.back().get(), &sites_.back(), RuntimeAddress(site.address.value)};
  }

  std::deque<symbols::CodeSite> sites_;
  std::vector<std::unique_ptr<symbols::Scope>> scopes_;
  std::vector<lang::SiteContext> entries_;
  std::vector<lang::SiteContext> insides_;
  trace::Scene scene_;
};

Result<void> compile_probes(const std::vector<lang::Probe>& probes) {
  static const SubjectPlaces kPlaces;
  lang::Compiler compiler = WEFT_TRY(lang::Compiler::create(probes, 8, 4));
  for (uint32_t id = 1; const lang::Probe& probe : probes) {
    const lang::CompiledProbe compiled = WEFT_TRY(compiler.compile(id++, kPlaces.of(probe.location)));
    for (const lang::CompiledSite& site : compiled.sites) run_back_ends(site, probe.location.at_return);
  }
  return {};
}

}  // namespace

void probe_text(ByteView input) {
  if (const auto location = lang::parse_location(as_text(input)); !location) check_error(location.error());
  if (const auto probe = lang::parse_probe(as_text(input)); !probe) check_error(probe.error());
  const Result<std::vector<lang::Probe>> probes = lang::parse_probe_file(as_text(input), "probes");
  const Result<void> compiled = probes ? compile_probes(*probes) : probes.error();
  if (!compiled) check_error(compiled.error());
}

}  // namespace weft::fuzz
