// Applies plans to this very process, with bodies that count. It stands in for the keeper and for codegen.
#pragma once

#include <ucontext.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "patch/patcher.h"

namespace weft::patch {

struct Loaded {
  std::shared_ptr<symbols::Module> module;
  std::shared_ptr<ModuleCode> code;
  LoadBias bias;

  [[nodiscard]] FileAddress operator[](std::string_view symbol) const {
    return module->find_symbol(symbol).value();
  }
};

Loaded read_module(const std::string& path);
// Maps it too, unless this process has it already.
Loaded load_module(const std::string& path);

// Entry and exit sites for each function that calls enter, with the sites grouped by function.
std::vector<std::vector<SiteKey>> sites_of_every_function(const Loaded& loaded);

// Spoils all that is said to be dead, so that a wrong claim shows. Like real bodies, it has a cold part
// first.
codegen::BodyCode counting_body(const uint64_t* counter, codegen::DeadState dead, RuntimeAddress at);

enum class Mode : uint8_t { near, traps, far };

// Only one can exist at a time, since it handles SIGTRAP.
class SelfPatcher {
 public:
  SelfPatcher(const Loaded& loaded, Mode mode);
  SelfPatcher(const SelfPatcher&) = delete;
  ~SelfPatcher();

  PatchUpdate apply(std::span<const SiteKey> changed, std::span<const SiteKey> dropped = {});
  // The two halves of apply().
  PatchUpdate plan(std::span<const SiteKey> changed, std::span<const SiteKey> dropped = {});
  void install(const PatchUpdate& update);

  [[nodiscard]] bool is_in_body(RuntimeAddress address) const;
  // Installs the update under a thread that a signal has stopped, and moves it as the keeper would.
  void install_under(const PatchUpdate& update, mcontext_t& thread);

  std::map<SiteKey, uint64_t> counts;
  std::map<SiteKey, trace::Method> methods;  // of the sites that are probed now
  std::map<layout::DetourId, layout::Detour> detours;
  std::map<RuntimeAddress, RuntimeAddress> traps;

 private:
  Patcher patcher_;
  Mode mode_;
  RuntimeRange region_;
  RuntimeAddress next_code_;
};

// Calls `on_step` before each instruction of `function(argument)`, for as long as it returns true.
int64_t single_step(RuntimeAddress function, int64_t argument,
                    const std::function<bool(mcontext_t&)>& on_step);

}  // namespace weft::patch
