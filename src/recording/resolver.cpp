#include "recording/resolver.h"

#include <algorithm>
#include <set>

#include "base/names.h"
#include "recording/options.h"

namespace weft::recording {
namespace {

using lang::Location;
using symbols::CodeSite;
using Sites = Result<std::vector<CodeSite>>;

// These run another program as their child.
constexpr auto kParentsOfPrograms = std::to_array<std::string_view>(
    {"timeout", "time", "flock", "xargs", "sudo", "su", "runuser", "make", "dash", "bash"});

Result<CodeSite> instruction_at(const LoadedImage& image, FileAddress address) {
  CodeSite site = WEFT_TRY(image.module().site_at(address));
  WEFT_TRY(image.code->check_instruction_start(address));
  return site;
}

// An offset counts from the start of a real function, so inlined copies have none.
Sites at_offset(const Location& location, const LoadedImage& image, const std::vector<CodeSite>& entries) {
  std::vector<CodeSite> sites;
  for (const CodeSite& entry : entries) {
    if (entry.kind != CodeSite::Kind::function_entry) continue;
    if (entry.is_ifunc_resolver) return error("probe.offset_in_ifunc", {{"function", entry.function}});
    const symbols::CodeUnit* unit = image.module().code_unit_at(entry.address);
    const uint64_t size = unit != nullptr ? unit->range.end - entry.address : 0;
    if (*location.offset >= size) {
      return error("probe.offset_past_end",
                   {{"function", entry.function}, {"offset", *location.offset}, {"size", size}});
    }
    sites.push_back(WEFT_TRY(instruction_at(image, entry.address + *location.offset)));
  }
  if (sites.empty() && !entries.empty())
    return error("probe.offset_in_inlined", {{"function", location.name}});
  return sites;
}

// Built-in probes time real calls only.
void doubt_those_also_inlined(std::vector<CodeSite>& sites) {
  std::set<std::tuple<std::string_view, std::string_view, uint32_t>> inlined;
  for (const CodeSite& site : sites) {
    if (site.kind == CodeSite::Kind::inlined_entry) inlined.emplace(site.function, site.file, site.line);
  }
  for (CodeSite& site : sites) {
    if (site.kind == CodeSite::Kind::function_entry &&
        inlined.contains({site.function, site.file, site.line}))
      site.doubt = error("count.inlined_calls", {{"function", site.function}});
  }
}

Sites search(const lang::Probe& probe, const LoadedImage& image, sites::SiteFinder& finder) {
  using Inlined = sites::SiteFinder::Inlined;
  const Location& location = probe.location;
  const symbols::Module& module = image.module();
  switch (location.kind) {
    case Location::Kind::function:
    case Location::Kind::function_return: {
      const bool counts_copies =
          location.kind == Location::Kind::function && !location.offset && !probe.is_built_in;
      std::vector<CodeSite> entries = finder.find_functions(
          location.name, location.quoted, counts_copies ? Inlined::counted : Inlined::named);
      if (probe.is_built_in) doubt_those_also_inlined(entries);
      if (!location.offset && probe.is_built_in && has_wildcard(location.name))
        std::ranges::move(WEFT_TRY(finder.find_by_address(location.name, location.quoted)),
                          std::back_inserter(entries));
      Sites named = location.offset ? at_offset(location, image, entries) : Sites(std::move(entries));
      if ((named && !named->empty()) || location.name == "*") return named;
      // A function of that name comes first.
      Sites by_address = finder.find_by_address(location.whole_name(), location.quoted);
      return named || (by_address && !by_address->empty()) ? by_address : named;
    }
    case Location::Kind::line:
      if (!module.has_source_file(location.name)) return std::vector<CodeSite>{};
      return finder.find_line(location.name, location.line);
    case Location::Kind::address:
      return std::vector{WEFT_TRY(instruction_at(image, location.address))};
    case Location::Kind::usdt:
      return module.find_usdt(location.provider, location.name);
    default:
      return std::vector<CodeSite>{};
  }
}

Error explain_no_function(const Location& location, std::span<const LoadedImage* const> images) {
  NearestNames nearest(location.name);
  std::vector<std::string> stripped;
  std::string package;
  for (const LoadedImage* image : images) {
    for (const std::string& name : image->module().nearest_function_names(location.name))
      nearest.consider(name);
    const symbols::Module& module = image->module();
    const bool is_main_suspect = image->image.is_executable || !location.module.empty();
    if (is_main_suspect && module.find_section(".symtab") == nullptr && !module.has_debug_information()) {
      stripped.emplace_back(module.file_name());
      package = module.package();
    }
  }
  const std::string_view program = images.front()->module().file_name();
  const bool is_wrapper = std::ranges::count(kParentsOfPrograms, program) != 0;
  return error("probe.no_such_function", {{"function", location.name},
                                          {"module", location.module},
                                          {"nearest", nearest.names()},
                                          {"stripped", stripped},
                                          {"package", package},
                                          {"wrapper", is_wrapper ? program : ""}});
}

Error explain_no_usdt(const Location& location, std::span<const LoadedImage* const> images) {
  const std::string wanted = location.provider + ":" + location.name;
  NearestNames nearest(wanted);
  for (const LoadedImage* image : images) {
    for (const symbols::UsdtProbe& probe : image->module().usdt_probes()) {
      nearest.consider(probe.provider + ":" + probe.name);
    }
  }
  return error("probe.no_such_usdt", {{"name", wanted}, {"nearest", nearest.names()}});
}

}  // namespace

const Resolver::Sites& Resolver::sites_in(const lang::Probe& probe, const LoadedImage& image) {
  const std::tuple key(&image.module(), probe.location.text, probe.is_built_in);
  if (const auto found = found_.find(key); found != found_.end()) return found->second;
  sites::SiteFinder& finder = finders_.try_emplace(&image.module(), image.code).first->second;
  return found_.emplace(key, search(probe, image, finder)).first->second;
}

Result<std::vector<Match>> Resolver::find(const lang::Probe& probe,
                                          std::span<const LoadedImage* const> images) {
  std::vector<Match> matches;
  std::optional<Error> failure;
  for (const LoadedImage* image : images) {
    const Sites& sites = sites_in(probe, *image);
    if (!sites && !failure) failure = sites.error();
    if (sites) {
      for (const CodeSite& site : *sites) matches.push_back({image, site});
    }
    const bool executable_has_it = image->image.is_executable && (failure || !matches.empty());
    if (executable_has_it && probe.location.kind != Location::Kind::usdt) break;
  }
  if (matches.empty() && failure) return *failure;
  return matches;
}

std::vector<const LoadedImage*> images_for(const Location& location,
                                           std::span<const LoadedImage* const> images) {
  std::vector<const LoadedImage*> chosen;
  std::ranges::copy_if(images, std::back_inserter(chosen), [&](const LoadedImage* image) {
    if (!location.module.empty()) return symbols::module_matches(image->module(), location.module);
    const bool in_executable = location.in_executable || location.kind == Location::Kind::address;
    return in_executable ? image->image.is_executable : !image->is_vdso();
  });
  return chosen;
}

Error explain_no_match(const Location& location, std::span<const LoadedImage* const> images) {
  if (location.kind == Location::Kind::usdt) return explain_no_usdt(location, images);
  if (location.kind == Location::Kind::line) {
    const Sites sites = sites::SiteFinder(images.front()->code).find_line(location.name, location.line);
    if (!sites) return sites.error();
  }
  return explain_no_function(location, images);
}

Result<void> handle_no_match(const Options& options, const Location& location,
                             std::span<const LoadedImage* const> searched) {
  if (searched.empty()) {
    options.notify(
        error("probe.waiting_for_module", {{"module", location.module}, {"location", location.text}}));
  } else if (options.expects_other_programs()) {
    options.notify(error("probe.waiting_for_process", {{"location", location.text}}));
  } else {
    return explain_no_match(location, searched);
  }
  return {};
}

}  // namespace weft::recording
