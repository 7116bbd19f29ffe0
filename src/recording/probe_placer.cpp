#include "recording/probe_placer.h"

#include <algorithm>

#include "base/names.h"
#include "lang/syntax.h"
#include "patch/dropped_result.h"
#include "recording/site_places.h"
#include "sites/site_finder.h"

namespace weft::recording {

using lang::Location;
using symbols::CodeSite;

Result<void> ProbePlacer::bind(std::span<const LoadedImage* const> fresh, Occasion occasion) {
  if (Instrument* instrument = context_.options.instrument.get()) {
    for (const LoadedImage* image : fresh) {
      for (const SupportWork& support : instrument->support_in(*image)) probed(image).add_support(support);
    }
  }
  find_types(1, static_cast<uint32_t>(context_.probes.size()), fresh);
  for (uint32_t id = 1; id <= context_.probes.size(); id++) {
    Result<void> bound = bind_probe(id, fresh, occasion);
    if (!bound && occasion.is_first) return bound;
    if (!bound && bound.error().name != "target.ended") context_.omissions.add_unbound(id, bound.error());
  }
  watch_unwinding_as_needed();
  return {};
}

bool ProbePlacer::has_frames() const { return std::ranges::any_of(*images_, &ProbedImage::has_frames); }

void ProbePlacer::watch_unwinding_as_needed() {
  const bool is_needed = has_frames();
  for (ProbedImage& image : images_.edit()) image.watch_unwinding(is_needed);
}

Result<void> ProbePlacer::bind_added(uint32_t id, std::span<const LoadedImage* const> images,
                                     Occasion occasion) {
  in_executable_.erase(id);
  enclosing_.erase(id);
  find_types(id, id, images);
  WEFT_TRY(bind_probe(id, images, occasion));
  watch_unwinding_as_needed();
  return {};
}

bool ProbePlacer::all_are_in_executable() const {
  for (uint32_t id = 1; id <= context_.probes.size(); id++) {
    const bool is_in_user_code =
        context_.probes.is_active(id) && !context_.probes[id].location.is_in_kernel();
    if (is_in_user_code && !in_executable_.contains(id)) return false;
  }
  return true;
}

Result<void> ProbePlacer::bind_probe(uint32_t id, std::span<const LoadedImage* const> fresh,
                                     Occasion occasion) {
  const Location& location = context_.probes[id].location;
  if (!context_.probes.is_active(id) || location.is_in_kernel()) return {};
  if (location.kind != Location::Kind::watch) follow_enclosing(id, fresh);
  if (in_executable_.contains(id)) return {};
  // Of several running processes, the recording has asked all together.
  const bool is_alone = context_.options.has_one_process() || !context_.options.command.empty();
  if (location.kind == Location::Kind::watch) return bind_watch(id, occasion, occasion.is_first && is_alone);
  Instrument* instrument = context_.options.instrument.get();
  if (context_.probes[id].is_built_in && instrument->finds_functions()) {
    add_built_in_work(id, WEFT_TRY(instrument->find_functions(
                              fresh, occasion.is_first && context_.options.has_one_process())));
    return {};
  }
  const std::vector<const LoadedImage*> searched = images_for(location, fresh);
  std::vector<Match> matches = WEFT_TRY(context_.resolver.find(context_.probes[id], searched));
  if (matches.empty())
    return occasion.is_first && is_alone ? handle_no_match(context_.options, location, searched)
                                         : Result<void>();
  if (matches.front().image->image.is_executable && location.kind != Location::Kind::usdt)
    in_executable_.insert(id);

  matches = WEFT_TRY(choose_ifunc_copies(id, std::move(matches), occasion.images_are_relocated));
  if (context_.probes[id].is_built_in) {
    add_built_in_work(id, matches);
    return {};
  }
  if (location.kind == Location::Kind::function_return) {
    std::erase_if(matches, [&](const Match& match) {
      if (match.site.kind != CodeSite::Kind::inlined_entry) return false;
      context_.coverage.skip(id, probed(match.image).describe(match.site),
                             error("site.inlined_has_no_return", {{"function", match.site.function}}));
      return true;
    });
    for (Match& match : matches)
      match.site.has_dropped_result = patch::may_have_dropped_result(*match.image->code, match.site.address);
  }
  return matches.empty() ? Result<void>() : add_sites(id, matches);
}

// Several names may lead to one copy, which must still count each call once.
Result<std::vector<Match>> ProbePlacer::choose_ifunc_copies(uint32_t id, std::vector<Match> matches,
                                                            bool can_call) {
  const auto plain =
      std::ranges::stable_partition(matches, [](const Match& match) { return match.site.is_ifunc_resolver; });
  const std::span<const Match> resolvers(matches.begin(), plain.begin());
  if (resolvers.empty()) return matches;

  std::vector<uint64_t> chosen(resolvers.size());
  if (can_call) {
    process::CallFunctions request{target_};
    for (const Match& match : resolvers)
      request.functions.push_back(match.image->image.bias.to_runtime(match.site.address));
    chosen = WEFT_TRY(context_.keeper.ask(request));
  }
  std::vector<Match> result;
  std::set<std::pair<const LoadedImage*, FileAddress>> taken;
  for (size_t index = 0; index < resolvers.size(); index++) {
    const Match& resolver = resolvers[index];
    std::vector<Match> copies = copies_of(resolver, RuntimeAddress(chosen.at(index)));
    if (copies.empty()) {
      context_.coverage.skip(id, probed(resolver.image).describe(resolver.site),
                             error("site.ifunc_unresolved", {{"function", resolver.site.function}}));
    }
    for (Match& copy : copies) {
      if (taken.emplace(copy.image, copy.site.address).second) result.push_back(std::move(copy));
    }
  }
  for (Match& match : plain) {
    const bool is_taken = match.site.kind == CodeSite::Kind::function_entry &&
                          taken.contains({match.image, match.site.address});
    if (!is_taken) result.push_back(std::move(match));
  }
  return result;
}

// Before its module is relocated a resolver cannot be asked. Then every copy that it could choose is
// probed, of which only one will run.
std::vector<Match> ProbePlacer::copies_of(const Match& resolver, RuntimeAddress chosen) {
  std::vector<Match> copies;
  const auto add = [&](const LoadedImage& image, FileAddress address) {
    Result<CodeSite> site = image.module().site_at(address);
    if (!site) return;
    site->kind = CodeSite::Kind::function_entry;
    site->function = resolver.site.function;
    site->doubt = sites::doubt_of_shared_copy(*resolver.image->code, resolver.site, address);
    copies.push_back({&image, std::move(*site)});
  };
  for (const ProbedImage& image : *images_) {
    if (image.loaded().range.contains(chosen)) add(image.loaded(), image.loaded().image.bias.to_file(chosen));
  }
  if (!copies.empty()) return copies;
  for (const FileAddress address : resolver.image->code->ifunc_candidates(resolver.site.address))
    add(*resolver.image, address);
  return copies;
}

Result<void> ProbePlacer::add_sites(uint32_t id, std::span<const Match> matches) {
  const std::vector<symbols::Image> process = all_images();
  SitePlaces places(matches, process, context_.options, enclosing_[id]);
  if (context_.options.keeps_scenes) places.add_scenes(images_->front().loaded());
  std::vector<lang::CompiledSite> compiled = WEFT_TRY(context_.probes.compile(id, places.all()));

  const Location& location = context_.probes[id].location;
  for (size_t index = 0; index < matches.size(); index++) {
    const CodeSite& site = matches[index].site;
    ProbedImage& image = probed(matches[index].image);
    if (const auto doubt =
            sites::doubt_of_tail_call(*matches[index].image->code, site, context_.probes[id].needs.callers))
      context_.coverage.doubt(id, *doubt);
    ProbedImage::Binding binding{.probe = id,
                                 .site = &site,
                                 .compiled = std::move(compiled[index]),
                                 .frame = next_frame_++,
                                 .runs_at_unwind = location.at_unwind};
    if (location.kind == Location::Kind::function_return) {
      const Result<void> added = image.add_return_probe(std::move(binding));
      if (!added) context_.coverage.skip(id, image.describe(site), added.error());
      continue;
    }
    const bool counts_calls = location.kind == Location::Kind::function &&
                              (!location.offset || site.address.value == *location.offset);
    if (counts_calls && site.kind == CodeSite::Kind::function_entry) binding.arrival = patch::Arrival::call;
    if (site.is_fall_through_only) {
      const bool is_entry = places.all()[index].scope->function_entry() == site.address;
      binding.arrival = is_entry ? patch::Arrival::call : patch::Arrival::fall_through;
    }
    if (binding.compiled.on_entry) binding.function_entry = places.all()[index].scope->function_entry();
    image.add_probe(std::move(binding));
  }
  return {};
}

// An inlined copy has no entry and no exit. It is listed only if the user has named its function.
void ProbePlacer::add_built_in_work(uint32_t id, std::span<const Match> matches) {
  const Location& location = context_.options.probes[id - 1].location;
  const DefineSchema define = [&](trace::Schema schema) {
    return context_.probes.define_schema(std::move(schema));
  };
  const auto add = [&](const Match& match) -> Result<void> {
    if (match.site.kind == CodeSite::Kind::inlined_entry) {
      if (!location.quoted && has_wildcard(location.name)) return {};
      return error("site.inlined_is_no_call", {{"function", match.site.function}});
    }
    const FunctionWork work = WEFT_TRY(context_.options.instrument->work_for(id, match, define));
    return work.on_entry ? probed(match.image).add_built_in(id, match.site, work) : Result<void>();
  };
  for (const Match& match : matches) {
    const Result<void> added = add(match);
    if (!added) context_.coverage.skip(id, probed(match.image).describe(match.site), added.error());
  }
}

std::vector<symbols::Image> ProbePlacer::all_images() const {
  std::vector<symbols::Image> process;
  for (const ProbedImage& image : *images_) process.push_back(image.loaded().image);
  return process;
}

void ProbePlacer::find_types(uint32_t first, uint32_t last, std::span<const LoadedImage* const> images) {
  const std::vector<symbols::Image> process = all_images();
  std::list<std::vector<Match>> matches;
  std::list<lang::EnclosingFunctions> enclosing;
  std::list<SitePlaces> kept;
  std::map<uint32_t, std::span<const lang::SiteContext>> places;
  for (uint32_t id = first; id <= last; id++) {
    const lang::Probe& probe = context_.probes[id];
    if (!context_.probes.compiler().sets_untyped_variable(id) || probe.body->realm != lang::Realm::process)
      continue;
    Result<std::vector<Match>> found = context_.resolver.find(probe, images_for(probe.location, images));
    if (!found) continue;
    found->resize(std::min(found->size(), lang::kSitesAskedForTypes));
    lang::EnclosingFunctions& unknown = enclosing.emplace_back();
    for (const std::string& name : probe.body->enclosing_functions) unknown[name];
    places[id] =
        kept.emplace_back(matches.emplace_back(std::move(*found)), process, context_.options, unknown).all();
  }
  context_.probes.compiler().find_types(places);
}

ProbedImage& ProbePlacer::probed(const LoadedImage* image) {
  return *std::ranges::find(images_.edit(), image,
                            [](const ProbedImage& candidate) { return &candidate.loaded(); });
}

}  // namespace weft::recording
