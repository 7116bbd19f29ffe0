// The functions that `within` names.
#include <algorithm>

#include "lang/syntax.h"
#include "lang/within.h"
#include "recording/probe_placer.h"
#include "symbols/function_code.h"

namespace weft::recording {
namespace {

// A thread's open calls then say nothing about the stack that it is on.
bool switches_stacks(const ProbedImage& image) {
  constexpr std::array<std::string_view, 3> kSwitches = {"swapcontext", "jump_fcontext", "ontop_fcontext"};
  const symbols::Module& module = image.loaded().module();
  if (symbols::module_matches(module, "libc")) return false;
  bool has_one = std::ranges::any_of(
      kSwitches, [&](std::string_view name) { return module.find_symbol(name).has_value(); });
  module.for_each_relocation([&](const symbols::Relocation& it) { has_one |= it.symbol == kSwitches[0]; });
  return has_one;
}

}  // namespace

// A library that has a function of the name makes the probe stale, and it is then bound anew.
void ProbePlacer::follow_enclosing(uint32_t id, std::span<const LoadedImage* const> fresh) {
  for (const std::string& name : context_.probes[id].body->enclosing_functions) {
    const lang::Probe entries{
        .location = {
            .kind = lang::Location::Kind::function_return, .text = name, .name = name, .quoted = true}};
    const auto sites_in = [&](const LoadedImage* image) {
      Result<std::vector<Match>> found = context_.resolver.find(entries, {&image, 1});
      return found ? std::move(*found) : std::vector<Match>();
    };
    const auto [known, is_new] = enclosing_[id].try_emplace(name);
    lang::EnclosingFunction& function = known->second;
    if (is_new) {
      function.code = symbols::code_of_function(all_images(), name, symbols::Inlinees::included);
      const auto can_be_followed = [&](const ProbedImage& image) {
        return !switches_stacks(image) &&
               std::ranges::all_of(sites_in(&image.loaded()), [&](const Match& it) {
                 return it.site.kind == symbols::CodeSite::Kind::function_entry &&
                        !it.site.is_ifunc_resolver && !it.site.doubt &&
                        it.image->code->exits_of(it.site.address, it.image->image.bias);
               });
      };
      if (function.code && next_local_ < ir::kLocals && std::ranges::all_of(*images_, can_be_followed))
        function.local = next_local_++;
    }
    for (const LoadedImage* image : function.local ? fresh : fresh.first(0)) {
      for (const Match& match : sites_in(image)) {
        const Result<void> added =
            probed(image).add_return_probe({.probe = id,
                                            .site = &match.site,
                                            .compiled = lang::follow_calls(id, *function.local),
                                            .frame = next_frame_++,
                                            .runs_at_unwind = true,
                                            .only_follows = true});
        if (!added) context_.coverage.doubt(id, added.error());
      }
    }
  }
}

}  // namespace weft::recording
