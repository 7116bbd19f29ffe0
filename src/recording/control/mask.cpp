#include "recording/control/mask.h"

#include <algorithm>
#include <sstream>
#include <tuple>

#include "base/names.h"

namespace weft::recording {
namespace {

constexpr std::string_view kStaticPrefix = "usdt:";
// `all` leaves out the providers of the C and C++ runtimes.
constexpr std::array<std::string_view, 5> kRuntimeProviders = {"libc", "libgcc", "libpthread", "libstdcxx",
                                                               "rtld"};

std::vector<std::string> words_of_mask(std::string_view list) {
  std::string spaced(list);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream stream(spaced);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

Error unknown_in_mask(std::string_view name, const Mask::Setting& known) {
  const std::vector<std::string> in_kernel = kernel::names_of(kernel::Categories().set());
  const std::vector<std::string> statics(known.statics.begin(), known.statics.end());
  NearestNames nearest(name);
  for (const std::string& candidate : in_kernel) nearest.consider(candidate);
  for (const std::string& candidate : statics) nearest.consider(candidate);
  return error(
      "control.no_such_category",
      {{"category", name}, {"nearest", nearest.names()}, {"kernel", in_kernel}, {"statics", statics}});
}

Result<Mask::Setting> meaning_in_mask(std::string_view name, const Mask::Setting& known) {
  if (name == "none") return Mask::Setting{};
  if (name == "all") return known;
  if (const auto* found = std::ranges::find(kernel::kCategoryNames, name);
      found != kernel::kCategoryNames.end())
    return Mask::Setting{1U << (found - kernel::kCategoryNames.begin())};
  const std::string provider(name.starts_with(kStaticPrefix) ? name.substr(kStaticPrefix.size()) : name);
  if (!known.statics.contains(provider)) return unknown_in_mask(name, known);
  return Mask::Setting{{}, {provider}};
}

}  // namespace

Mask::Mask(const ControlledRecording& recording, LiveProbes& probes)
    : recording_(recording), context_(recording.context), probes_(probes) {
  for (const kernel::CategorySource* source : category_sources()) kernel_ |= source->categories();
}

std::vector<kernel::CategorySource*> Mask::category_sources() const {
  std::vector<kernel::CategorySource*> sources;
  for (kernel::Source* source : context_.kernel.sources()) {
    if (auto* found = dynamic_cast<kernel::CategorySource*>(source)) sources.push_back(found);
  }
  return sources;
}

std::multimap<std::string, uint32_t> Mask::static_probes() const {
  std::multimap<std::string, uint32_t> probes;
  for (uint32_t id = 1; id <= context_.probes.size(); id++) {
    const lang::Location& location = context_.probes[id].location;
    if (context_.probes.is_active(id) && location.kind == lang::Location::Kind::usdt && location.name == "*")
      probes.emplace(location.provider, id);
  }
  return probes;
}

Mask::Setting Mask::setting() const {
  Setting now{kernel_};
  for (const auto& [category, id] : static_probes()) now.statics.insert(category);
  return now;
}

Mask::Setting Mask::available() const {
  Setting known = setting();
  if (kernel::check_bpf_rights()) known.kernel.set();
  for (const auto& [category, text] : resting_) known.statics.insert(category);
  for (const int32_t pid : recording_.pids()) {
    const Result<std::vector<LoadedImage>> images = context_.finder.images_of(pid);
    if (!images) continue;
    for (const LoadedImage& image : *images) {
      for (const symbols::UsdtProbe& probe : image.module().usdt_probes())
        known.statics.insert(probe.provider);
    }
  }
  return known;
}

Result<Mask::Setting> Mask::setting_after(std::string_view list, std::vector<Error>& notices) const {
  const Setting known = available();
  const std::vector<std::string> words = words_of_mask(list);
  if (words.empty()) return unknown_in_mask(list, known);
  const auto is_change = [](const std::string& word) { return word[0] == '+' || word[0] == '-'; };
  Setting wanted = std::ranges::all_of(words, is_change) ? setting() : Setting{};
  for (const std::string& word : words) {
    const std::string name = word.substr(is_change(word) ? 1 : 0);
    Setting named = WEFT_TRY(meaning_in_mask(name, known));
    if (word[0] == '-') {
      wanted.kernel &= ~named.kernel;
      for (const std::string& category : named.statics) wanted.statics.erase(category);
      continue;
    }
    if (name == "all") {
      for (const std::string_view provider : kRuntimeProviders) named.statics.erase(std::string(provider));
      if (!named.kernel.all()) notices.push_back(error("control.all_without_kernel"));
    }
    wanted.kernel |= named.kernel;
    wanted.statics.merge(named.statics);
  }
  return wanted;
}

Result<void> Mask::change(std::string_view list, std::vector<Error>& notices) {
  const Setting wanted = WEFT_TRY(setting_after(list, notices));
  WEFT_TRY(provide_kernel(wanted.kernel));
  WEFT_TRY(switch_on(wanted.statics));
  kernel_ = wanted.kernel;
  WEFT_TRY(update_kernel());
  for (const auto& [category, id] : static_probes()) {
    if (wanted.statics.contains(category)) continue;
    WEFT_TRY(probes_.remove(id));
    resting_.emplace(category, context_.probes[id].text);
  }
  return {};
}

// What it loads is still off.
Result<void> Mask::provide_kernel(kernel::Categories wanted) {
  for (const kernel::CategorySource* source : category_sources()) wanted &= ~source->categories();
  if (wanted.none()) return {};
  const auto make = [&](const kernel::SourceContext& context) {
    return kernel::make_event_source(context, wanted);
  };
  auto source = WEFT_TRY(context_.kernel.make_late(make, recording_.pids()));
  context_.collector.add_source(context_.kernel.keep(std::move(source)), context_.clock.started());
  return update_kernel();
}

Result<void> Mask::update_kernel() {
  for (kernel::CategorySource* source : category_sources())
    WEFT_TRY(source->record_only(context_.omissions.is_paused() ? kernel::Categories() : kernel_));
  return {};
}

// All of them, or none.
Result<void> Mask::switch_on(const std::set<std::string>& categories) {
  const Setting now = setting();
  std::vector<std::string> texts;
  for (const std::string& category : categories) {
    if (now.statics.contains(category)) continue;
    const auto [first, end] = resting_.equal_range(category);
    for (auto resting = first; resting != end; ++resting) texts.push_back(resting->second);
    if (first == end) texts.push_back(std::string(kStaticPrefix) + category + ":*");
  }
  std::vector<uint32_t> added;
  for (const std::string& text : texts) {
    const Result<trace::ProbeTotals> probe = probes_.add(text, context_.options.entry);
    if (!probe) {
      for (const uint32_t id : added) std::ignore = probes_.remove(id);
      return probe.error();
    }
    added.push_back(probe->probe);
  }
  for (const std::string& category : categories) resting_.erase(category);
  return {};
}

}  // namespace weft::recording
