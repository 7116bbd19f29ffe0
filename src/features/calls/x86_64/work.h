// The code of `weft calls`: a shadow stack for each thread, and counters for each caller and callee.
#pragma once

#include <functional>
#include <memory>

#include "codegen/body.h"

namespace weft::codegen::calls {

struct Settings {
  bool asks_for_open_calls = false;  // threads may be inside probed functions at their first hit
  uint32_t timeline_probe = 0;       // if not 0, finished calls are recorded, and losses are this probe's
};

using Work = std::shared_ptr<const BuiltIn>;

std::shared_ptr<const BuiltInRoutines> make_routines(Settings settings);

Work entry_work(Settings settings, uint32_t function);
// A jump to a function that `is_probed` needs no return site: that function's exit ends both calls.
Work exit_work(Settings settings, uint32_t function, std::function<bool(FileAddress)> is_probed);
Work return_site_work();

// Functions that tell where control goes other than by calls and returns.
enum class Landmark : uint8_t {
  returns_twice,    // a longjmp comes to its return site
  switches_stacks,  // the fiber goes on at its return site
  catches,          // it is called where an exception has landed
};

Work landmark_work(Settings settings, Landmark landmark);

}  // namespace weft::codegen::calls
