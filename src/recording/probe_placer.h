// Puts a recording's probes on the images of one process: resolves them, compiles them, and hands each
// site's work to its image.
#pragma once

#include <list>

#include "base/copy_on_write.h"
#include "recording/probed_image.h"
#include "recording/recording_context.h"

namespace weft::recording {

// A forked child shares its parent's until one of them changes.
using ProbedImages = CopyOnWrite<std::list<ProbedImage>>;

class ProbePlacer {
 public:
  ProbePlacer(RecordingContext& context, process::TargetId target, int32_t pid, ProbedImages& images,
              std::shared_ptr<SpaceLog> spaces)
      : context_(context), target_(target), pid_(pid), images_(images), spaces_(std::move(spaces)) {}
  // For a forked child.
  ProbePlacer(const ProbePlacer& parents, process::TargetId target, int32_t pid, ProbedImages& images,
              std::shared_ptr<SpaceLog> spaces)
      : ProbePlacer(parents.context_, target, pid, images, std::move(spaces)) {
    in_executable_ = parents.in_executable_;
    enclosing_ = parents.enclosing_;
    next_frame_ = parents.next_frame_;
    next_local_ = parents.next_local_;
  }

  struct Occasion {
    // The recording is starting, so a probe that is wrong ends it. Later it only gives a notice.
    bool is_first = false;
    bool images_are_relocated = false;  // their IFUNC resolvers can be called
    bool is_forked = false;             // the process has just begun, with its parent's watchpoints
  };
  Result<void> bind(std::span<const LoadedImage* const> fresh, Occasion occasion);
  // For a probe that is added while the recording runs. `images` are all that the other probes have had.
  Result<void> bind_added(uint32_t id, std::span<const LoadedImage* const> images, Occasion occasion);
  // Then no library that is loaded later can get a site.
  [[nodiscard]] bool all_are_in_executable() const;
  // Whether a probe keeps something for each call. Then any library's exceptions and longjmps matter.
  [[nodiscard]] bool has_frames() const;
  void watch_unwinding_as_needed();

 private:
  Result<void> bind_probe(uint32_t id, std::span<const LoadedImage* const> fresh, Occasion occasion);
  Result<std::vector<Match>> choose_ifunc_copies(uint32_t id, std::vector<Match> matches, bool can_call);
  std::vector<Match> copies_of(const Match& resolver, RuntimeAddress chosen);
  Result<void> add_sites(uint32_t id, std::span<const Match> matches);
  void add_built_in_work(uint32_t id, std::span<const Match> matches);
  // Lets the probes from `first` to `last` tell what their variables hold.
  void find_types(uint32_t first, uint32_t last, std::span<const LoadedImage* const> images);
  void follow_enclosing(uint32_t id, std::span<const LoadedImage* const> fresh);
  Result<void> bind_watch(uint32_t id, Occasion occasion, bool must_match);
  [[nodiscard]] std::vector<symbols::Image> all_images() const;
  ProbedImage& probed(const LoadedImage* image);

  RecordingContext& context_;
  process::TargetId target_;
  int32_t pid_;
  ProbedImages& images_;
  std::shared_ptr<SpaceLog> spaces_;
  std::set<uint32_t> in_executable_;  // probes
  std::map<uint32_t, lang::EnclosingFunctions> enclosing_;
  uint32_t next_frame_ = 1;
  uint32_t next_local_ = ir::kSpanLocals;
};

}  // namespace weft::recording
