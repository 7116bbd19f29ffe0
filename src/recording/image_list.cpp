#include "recording/image_list.h"

namespace weft::recording {

std::vector<LoadedImage> drop_unloaded_images(std::list<ProbedImage>& known, std::vector<LoadedImage> current,
                                              const std::function<void(const ProbedImage&)>& on_unloaded) {
  known.remove_if([&](const ProbedImage& candidate) {
    const LoadedImage& old = candidate.loaded();
    const auto is_same = [&](const LoadedImage& image) {
      return image.range == old.range && image.inode == old.inode;
    };
    if (std::erase_if(current, is_same) != 0) return false;
    on_unloaded(candidate);
    return true;
  });
  return current;
}

Result<void> retry_while_address_is_taken(const std::function<Result<void>(bool is_first)>& attempt) {
  constexpr int kAttempts = 8;
  Result<void> outcome = attempt(true);
  for (int count = 1; count < kAttempts && !outcome && outcome.error().name == "target.address_taken";
       count++)
    outcome = attempt(false);
  return outcome;
}

std::optional<Error> reason_for_stop_at(const std::list<ProbedImage>& images, RuntimeAddress site,
                                        int32_t pid) {
  for (const ProbedImage& image : images) {
    if (!image.loaded().range.contains(site)) continue;
    const std::optional<Hook::Kind> hook = image.hook_near(image.loaded().image.bias.to_file(site));
    if (hook) return reason_for_stop(*hook, pid);
  }
  return std::nullopt;
}

}  // namespace weft::recording
