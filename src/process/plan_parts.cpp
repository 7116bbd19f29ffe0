#include "process/plan_parts.h"

#include <iterator>
#include <utility>

#include "process/undo_log.h"

namespace weft::process {
namespace {

constexpr size_t kContentBytesInOnePart = 1 << 20;

size_t size_of_contents(const layout::Plan& plan) {
  size_t size = 0;
  for (const layout::Content& content : plan.contents) size += content.bytes.size();
  return size;
}

// What was unloaded is forgotten first, since the new contents may take its place.
Result<void> write_contents_ahead(KeeperLink& keeper, Apply& request) {
  layout::Plan& plan = request.plan;
  if (!plan.regions.empty() || !plan.unloaded.empty()) {
    layout::Plan first{.regions = std::exchange(plan.regions, {}),
                       .unloaded = std::exchange(plan.unloaded, {}),
                       .later_log_bytes = UndoLog::bytes_for(plan)};
    WEFT_TRY(keeper.ask(Apply{.target = request.target,
                              .plan = std::move(first),
                              .more_follows = true,
                              .needs_pool = request.needs_pool}));
  }
  Apply part{.target = request.target, .only_writes = true};
  size_t size = 0;
  for (const layout::Content& content : std::exchange(plan.contents, {})) {
    for (size_t done = 0; done < content.bytes.size();) {
      const ByteView piece =
          ByteView(content.bytes)
              .subspan(done, std::min(content.bytes.size() - done, kContentBytesInOnePart - size));
      part.plan.contents.push_back({content.address + done, {piece.begin(), piece.end()}});
      done += piece.size();
      size = (size + piece.size()) % kContentBytesInOnePart;
      if (size != 0) continue;
      WEFT_TRY(keeper.ask(part));
      part.plan.contents.clear();
    }
  }
  plan.contents = std::move(part.plan.contents);
  return {};
}

Result<void> add_detours_ahead(KeeperLink& keeper, Apply& request, std::vector<layout::DetourId>& added) {
  layout::Plan& plan = request.plan;
  constexpr auto kCount = static_cast<ptrdiff_t>(kDetoursInOnePause);
  auto next = plan.added.begin();
  for (; plan.added.end() - next > kCount; next += kCount) {
    Apply part{.target = request.target, .more_follows = true};
    part.plan.contents = std::exchange(plan.contents, {});
    part.plan.subroutines = std::exchange(plan.subroutines, {});
    part.plan.added.assign(std::make_move_iterator(next), std::make_move_iterator(next + kCount));
    for (const layout::Detour& detour : part.plan.added) added.push_back(detour.id);
    WEFT_TRY(keeper.ask(std::move(part)));
  }
  plan.added.erase(plan.added.begin(), next);
  return {};
}

}  // namespace

Result<std::vector<layout::DetourId>> apply_in_parts(KeeperLink& keeper, Apply request,
                                                     bool probes_are_paused) {
  const bool adds_ahead =
      probes_are_paused && request.plan.removed.empty() && request.plan.added.size() > kDetoursInOnePause;
  if (adds_ahead || size_of_contents(request.plan) > kContentBytesInOnePart)
    WEFT_TRY(write_contents_ahead(keeper, request));
  if (!adds_ahead) return keeper.ask(std::move(request));

  Apply undoing{.target = request.target, .more_follows = true};
  const Result<void> added = add_detours_ahead(keeper, request, undoing.plan.removed);
  Result<std::vector<layout::DetourId>> in_use = added ? keeper.ask(std::move(request)) : added.error();
  if (!in_use) std::ignore = keeper.ask(std::move(undoing));
  return in_use;
}

}  // namespace weft::process
