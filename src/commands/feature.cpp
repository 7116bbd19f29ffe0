#include "commands/feature.h"

#include <algorithm>

namespace weft::cli {
namespace {

Feature feature_with(std::string_view subcommand) {
  for (Feature& feature : all_features()) {
    if (std::ranges::count(feature.commands, subcommand, &Command::name) != 0) return std::move(feature);
  }
  return {};
}

}  // namespace

std::unique_ptr<outputs::View> view_for(std::string_view subcommand) {
  const auto view = feature_with(subcommand).view;
  return view != nullptr ? view() : nullptr;
}

std::optional<trace::TableList> upgrade_totals(std::string_view subcommand,
                                               std::span<const trace::OldTotals> old) {
  const trace::Upgrade upgrade = feature_with(subcommand).upgrade;
  return upgrade != nullptr ? upgrade(subcommand, old) : std::nullopt;
}

}  // namespace weft::cli
