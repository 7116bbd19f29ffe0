// What a recording and GDB's tracing both do with the images of a process.
#pragma once

#include <functional>
#include <list>

#include "recording/probed_image.h"

namespace weft::recording {

// Takes out of `known` what is no longer loaded, after showing it to `on_unloaded`, and returns what is new.
std::vector<LoadedImage> drop_unloaded_images(std::list<ProbedImage>& known, std::vector<LoadedImage> current,
                                              const std::function<void(const ProbedImage&)>& on_unloaded);

// The target may map something between the choice of a region and the plan's arrival. Then this tries again.
Result<void> retry_while_address_is_taken(const std::function<Result<void>(bool is_first)>& attempt);

// If one of weft's own hooks asked to stop there: why.
std::optional<Error> reason_for_stop_at(const std::list<ProbedImage>& images, RuntimeAddress site,
                                        int32_t pid);

}  // namespace weft::recording
