#include "cli/list.h"

#include <algorithm>
#include <list>
#include <tuple>

#include "base/activity.h"
#include "base/names.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "lang/probe.h"
#include "patch/dropped_result.h"
#include "sites/site_finder.h"
#include "stacks/images.h"

namespace weft::cli {
namespace {

using lang::Location;
using symbols::CodeSite;
using symbols::Image;
using symbols::Module;

sites::SiteFinder finder_in(const Image& image) {
  return sites::SiteFinder(std::make_shared<patch::ModuleCode>(image.module));
}

Result<std::vector<Image>> open_images(const ListOptions& options) {
  if (options.pid != 0) return stacks::images_of_process(options.pid);
  const std::shared_ptr<Module> module = WEFT_TRY(Module::open(options.binary));
  const bool is_program = !module->is_position_independent() || module->soname().empty();
  return std::vector<Image>{{.module = module, .is_executable = is_program}};
}

// Inlined copies are counted with the real function from the same source line, or stand for it.
std::vector<ListedFunction> summarise(const Module& module, std::vector<CodeSite> sites) {
  const auto source = [](const CodeSite& site) { return std::tie(site.function, site.file, site.line); };
  std::ranges::stable_sort(sites, {}, &CodeSite::kind);
  std::ranges::stable_sort(sites, {}, source);
  std::vector<ListedFunction> functions;
  for (CodeSite& site : sites) {
    const bool is_inlined = site.kind == CodeSite::Kind::inlined_entry;
    if (!is_inlined || functions.empty() || source(functions.back().site) != source(site)) {
      const symbols::CodeUnit* unit = is_inlined ? nullptr : module.code_unit_at(site.address);
      functions.push_back({std::move(site), unit != nullptr ? unit->range.size() : 0});
    } else if (site.doubt) {
      functions.back().site.doubt = site.doubt;
    }
    if (is_inlined) functions.back().inlined_copies++;
  }
  return functions;
}

std::vector<symbols::UsdtProbe> usdt_probes(const Module& module, std::string_view provider,
                                            std::string_view name) {
  std::vector<symbols::UsdtProbe> probes = module.usdt_probes();
  std::erase_if(probes, [&](const symbols::UsdtProbe& probe) {
    return !wildcard_matches(provider, probe.provider) || !wildcard_matches(name, probe.name);
  });
  return probes;
}

Result<std::vector<CodeSite>> function_sites(const Image& image, const Location& location) {
  const Module& module = *image.module;
  std::vector<CodeSite> sites =
      finder_in(image).find_functions(location.name, location.quoted, sites::SiteFinder::Inlined::counted);
  if (sites.empty()) return finder_in(image).find_by_address(location.whole_name(), location.quoted);
  if (location.kind == Location::Kind::function && !location.offset) return sites;
  std::erase_if(sites, [](const CodeSite& site) { return site.kind == CodeSite::Kind::inlined_entry; });
  for (CodeSite& site : sites) {
    if (location.offset) site = WEFT_TRY(module.site_at(site.address + *location.offset));
  }
  return sites;
}

class Lister {
 public:
  Lister(std::vector<Image> images, bool json) : images_(std::move(images)), listing_(json) {}

  Result<void> list_everything() {
    bool found = false;
    for (const Image& image : images_) found |= list_names(image, "*");
    if (!found) return error("list.no_symbols", {{"module", images_.front().module->path()}});
    return listing_.finish();
  }

  Result<void> list(const Location& location) {
    bool has_module = false;
    bool found = false;
    for (const Image& image : images_) {
      if (!is_candidate(image, location)) continue;
      has_module = true;
      found |= WEFT_TRY(list_in(image, location));
      // As for a probe, the executable hides the libraries.
      if (found && &image == &images_.front()) break;
    }
    if (!has_module)
      return error("list.no_such_module", {{"module", location.module}, {"modules", module_names()}});
    return found ? listing_.finish() : explain_absence(location);
  }

 private:
  static bool is_candidate(const Image& image, const Location& location) {
    return location.module.empty() || symbols::module_matches(*image.module, location.module);
  }

  [[nodiscard]] std::vector<std::string> module_names() const {
    std::vector<std::string> names;
    names.reserve(images_.size());
    for (const Image& image : images_) names.emplace_back(image.module->file_name());
    return names;
  }

  bool list_names(const Image& image, std::string_view pattern) {
    const Module& module = *image.module;
    const std::vector<ListedFunction> functions = summarise(
        module, finder_in(image).find_functions(pattern, false, sites::SiteFinder::Inlined::counted));
    const std::vector<symbols::UsdtProbe> probes = usdt_probes(module, "*", pattern);
    listing_.add_functions(module, functions);
    listing_.add_usdt_probes(module, probes);
    return !functions.empty() || !probes.empty();
  }

  bool list_sites(const Image& image, std::vector<CodeSite> sites, bool is_return = false) {
    patch::ModuleCode code(image.module);
    for (CodeSite& site : sites) {
      site.has_dropped_result = is_return && site.kind == CodeSite::Kind::function_entry &&
                                patch::may_have_dropped_result(code, site.address);
      listing_.add_site(image.module->file_name(), site, *symbols::scope_at(image, site, images_), is_return);
    }
    return !sites.empty();
  }

  Result<bool> list_function_or_file(const Image& image, const Location& location) {
    const Module& module = *image.module;
    if (!location.quoted && has_wildcard(location.name)) return list_names(image, location.name);
    const bool is_return = location.kind == Location::Kind::function_return;
    if (list_sites(image, WEFT_TRY(function_sites(image, location)), is_return)) return true;
    if (!module.has_source_file(location.name)) return false;
    const std::vector<CodeSite> sites = WEFT_TRY(finder_in(image).find_all_lines(location.name));
    listing_.add_lines(module, sites);
    return !sites.empty();
  }

  bool list_usdt(const Image& image, const Location& location) {
    if (!has_wildcard(location.provider + location.name)) {
      return list_sites(image, image.module->find_usdt(location.provider, location.name));
    }
    const std::vector<symbols::UsdtProbe> probes =
        usdt_probes(*image.module, location.provider, location.name);
    listing_.add_usdt_probes(*image.module, probes);
    return !probes.empty();
  }

  Result<bool> list_in(const Image& image, const Location& location) {
    switch (location.kind) {
      case Location::Kind::function:
      case Location::Kind::function_return:
        return list_function_or_file(image, location);
      case Location::Kind::line:
        if (!image.module->has_source_file(location.name)) return false;
        return list_sites(image, WEFT_TRY(finder_in(image).find_line(location.name, location.line)));
      case Location::Kind::address:
        return list_sites(image, {WEFT_TRY(image.module->site_at(location.address))});
      case Location::Kind::usdt:
        return list_usdt(image, location);
      default:
        return false;
    }
  }

  Result<void> explain_absence(const Location& location) {
    const Image& first =
        *std::ranges::find_if(images_, [&](const Image& image) { return is_candidate(image, location); });
    const Module& module = *first.module;
    const bool is_function = location.kind == Location::Kind::function;
    const bool looks_like_file =
        is_function && !has_wildcard(location.name) && location.name.find_first_of("./") != std::string::npos;
    if (location.kind == Location::Kind::line || looks_like_file)
      WEFT_TRY(finder_in(first).find_all_lines(location.name));
    std::vector<std::string> nearest;
    if (is_function && !looks_like_file) nearest = module.nearest_function_names(location.name);
    return error("list.no_match",
                 {{"pattern", location.text}, {"module", module.path()}, {"nearest", nearest}});
  }

  std::vector<Image> images_;
  Listing listing_;
};

// A bare file name is no probe location, and may have characters that a function's name cannot.
Result<Location> parse_pattern(const std::string& pattern) {
  Result<Location> location = lang::parse_location(pattern);
  const bool may_be_file =
      pattern.find_first_of(":!*?\"") == std::string::npos && pattern.find('.') != std::string::npos;
  if (location || !may_be_file) return location;
  return Location{.text = pattern, .name = pattern};
}

Result<void> list_modules(const ListOptions& options) {
  Lister lister(WEFT_TRY(open_images(options)), options.json);
  return options.pattern.empty() ? lister.list_everything()
                                 : lister.list(WEFT_TRY(parse_pattern(options.pattern)));
}

struct ListingFlag {
  ListSwitch listing;
  bool is_given = false;
};

Result<int> run_list(ListOptions options, const std::list<ListingFlag>& listings) {
  const auto others =
      std::ranges::count(listings, true, &ListingFlag::is_given) + (options.pid != 0) + options.kernel;
  if (others != 0 && options.pattern.empty()) std::swap(options.binary, options.pattern);
  if (others + !options.binary.empty() != 1) return error("usage.nothing_to_list");
  const Activity searching("searching");
  const auto given = std::ranges::find(listings, true, &ListingFlag::is_given);
  WEFT_TRY(given != listings.end() ? given->listing.print(options.pattern, options.json)
           : options.kernel        ? run_kernel_list(options)
                                   : list_modules(options));
  return 0;
}

}  // namespace

Command list_command() {
  const auto options = std::make_shared<ListOptions>();
  const auto listings = std::make_shared<std::list<ListingFlag>>();
  Command command{"list",
                  "Show what can be probed; for one location, its variables",
                  {{"BINARY", &options->binary, "",
                    "An executable or a library; left out with -p, --kernel and --events"},
                   {"PATTERN", &options->pattern, "", "A wildcard, a source file, or a location"},
                   {"-p", &options->pid, "PID", "Look in this process's modules"},
                   {"--kernel", &options->kernel, "", "Look in the running kernel and its modules"}},
                  [options, listings] { return run_list(*options, *listings); }};
  for (const Feature& feature : all_features()) {
    if (!feature.listing) continue;
    ListingFlag& flag = listings->emplace_back(ListingFlag{*feature.listing});
    command.flags.push_back({flag.listing.flag, &flag.is_given, "", flag.listing.help});
  }
  command.flags.push_back({"--json", &options->json, "", "Print JSON Lines"});
  return command;
}

}  // namespace weft::cli
