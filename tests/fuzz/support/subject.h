#pragma once

#include "support/checks.h"
#include "symbols/module.h"

namespace weft::fuzz {

// What subject.cpp was compiled to.
inline const symbols::Image& subject() {
  static const symbols::Image kImage{must(symbols::Module::open(WEFT_FUZZ_SUBJECT)), {}, true};
  return kImage;
}

}  // namespace weft::fuzz
