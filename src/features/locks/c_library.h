#pragma once

#include "recording/resolver.h"

namespace weft::locks {

// Other definitions of its names, such as a sanitizer's, call the library's.
inline bool holds_c_library(const recording::LoadedImage& image) {
  const symbols::Module& module = image.module();
  return symbols::module_matches(module, "libc") || symbols::module_matches(module, "libpthread") ||
         (image.image.is_executable && module.interpreter().empty());
}

// The first is in its shared library, and the second in every static program.
inline bool is_musl_library(const symbols::Module& module) {
  return module.find_symbol("__dls2b") || module.find_symbol("__init_ssp");
}

}  // namespace weft::locks
