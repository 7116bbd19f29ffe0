// What the compiler needs to know about each of a probe's sites.
#pragma once

#include "lang/compiler.h"
#include "recording/options.h"
#include "recording/resolver.h"

namespace weft::recording {

// `matches`, `process` and `enclosing` outlive it.
class SitePlaces {
 public:
  SitePlaces(std::span<const Match> matches, std::span<const symbols::Image> process, const Options& options,
             const lang::EnclosingFunctions& enclosing);
  SitePlaces(const SitePlaces&) = delete;
  SitePlaces& operator=(const SitePlaces&) = delete;

  // So that the events also hold what a debugger needs.
  void add_scenes(const LoadedImage& executable);

  [[nodiscard]] std::span<const lang::SiteContext> all() const { return places_; }

 private:
  const symbols::Scope* keep(std::unique_ptr<symbols::Scope> scope) {
    return scopes_.emplace_back(std::move(scope)).get();
  }

  std::span<const Match> matches_;
  std::span<const symbols::Image> process_;
  std::vector<std::unique_ptr<symbols::Scope>> scopes_;
  std::vector<trace::Scene> scenes_;
  std::vector<lang::SiteContext> places_;
};

}  // namespace weft::recording
