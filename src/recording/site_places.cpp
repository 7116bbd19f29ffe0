#include "recording/site_places.h"

namespace weft::recording {

using symbols::CodeSite;

namespace {

// For NAME@entry in the middle of a function. Null in an inlined copy, whose entry is not the function's.
std::unique_ptr<symbols::Scope> scope_at_entry(const Match& match, const symbols::Scope& scope,
                                               std::span<const symbols::Image> process) {
  const bool is_inside =
      match.site.kind == CodeSite::Kind::instruction || match.site.kind == CodeSite::Kind::usdt;
  const std::optional<FileAddress> entry = is_inside ? scope.function_entry() : std::nullopt;
  if (!entry) return nullptr;
  const Result<CodeSite> site = match.image->module().site_at(*entry);
  if (!site || site->function != match.site.function) return nullptr;
  return symbols::scope_at(match.image->image, *site, process);
}

trace::LoadedFile loaded_file(const LoadedImage& image) {
  return {image.module().path(), image.range.begin, image.range.end, image.image.bias.value};
}

}  // namespace

SitePlaces::SitePlaces(std::span<const Match> matches, std::span<const symbols::Image> process,
                       const Options& options, const lang::EnclosingFunctions& enclosing)
    : matches_(matches), process_(process) {
  for (const Match& match : matches) {
    const symbols::Scope* scope =
        keep(symbols::scope_at(match.image->image, match.site, process, options.type_files));
    places_.push_back({.scope = scope,
                       .site = &match.site,
                       .address = match.image->image.bias.to_runtime(match.site.address),
                       .entry_scope = keep(scope_at_entry(match, *scope, process)),
                       .enclosing = &enclosing});
  }
}

void SitePlaces::add_scenes(const LoadedImage& executable) {
  scenes_.resize(matches_.size());
  for (size_t index = 0; index < matches_.size(); index++) {
    const Match& match = matches_[index];
    const CodeSite bare{
        .kind = CodeSite::Kind::instruction, .address = match.site.address, .view = UINT32_MAX};
    places_[index].address_scope = keep(symbols::scope_at(match.image->image, bare, process_));
    scenes_[index] = {places_[index].address, loaded_file(executable), loaded_file(*match.image)};
    places_[index].scene = &scenes_[index];
  }
}

}  // namespace weft::recording
