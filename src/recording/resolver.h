// From a probe's location to the sites that it means.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "lang/probe.h"
#include "sites/site_finder.h"
#include "stacks/images.h"

namespace weft::recording {

struct Options;

struct Match {
  const LoadedImage* image = nullptr;
  symbols::CodeSite site;
};

class Resolver {
 public:
  // Searches `images`, the executable first if it is among them. Finding nothing is no failure.
  Result<std::vector<Match>> find(const lang::Probe& probe, std::span<const LoadedImage* const> images);

 private:
  using Sites = Result<std::vector<symbols::CodeSite>>;

  const Sites& sites_in(const lang::Probe& probe, const LoadedImage& image);

  // Followed processes have the same modules again and again.
  std::map<std::tuple<const symbols::Module*, std::string, bool>, Sites> found_;
  std::map<const symbols::Module*, sites::SiteFinder> finders_;
};

// The images that the location's MODULE names, or all that are searched without one.
std::vector<const LoadedImage*> images_for(const lang::Location& location,
                                           std::span<const LoadedImage* const> images);

// Why a search found nothing, with the nearest names.
Error explain_no_match(const lang::Location& location, std::span<const LoadedImage* const> images);

// At the start: fails, or tells the user what the probe waits for.
Result<void> handle_no_match(const Options& options, const lang::Location& location,
                             std::span<const LoadedImage* const> searched);

}  // namespace weft::recording
