// Decides how each site of one loaded module is entered, and makes the detours.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "patch/entry.h"
#include "patch/module_code.h"
#include "trace/items.h"

namespace weft::patch {

// A site has up to two bodies, because a branch back to a function's first instruction is not a call, and one
// to the end of an `if` does not run its last statement.
enum class Arrival : uint8_t {
  call,          // run on entering the function: not when the function's own code branches to its start
  fall_through,  // inside a function: run only on the way from the instruction before
  any,           // run whenever the instruction is about to run, after the other body
};

struct SiteKey {
  FileAddress address;
  Arrival arrival = Arrival::any;

  friend auto operator<=>(const SiteKey&, const SiteKey&) = default;
};

// Gives the body of a site, as code that starts at `at`.
using BodyMaker =
    std::function<Result<codegen::BodyCode>(SiteKey site, codegen::DeadState dead, RuntimeAddress at)>;

struct SiteOutcome {
  SiteKey site;
  Result<trace::Method> method;  // or why it cannot be probed at all
  std::optional<Error> why_trap;
};

struct PatchUpdate {
  Bytes code;  // to be written at Options::code_address
  std::vector<layout::DetourId> removed;
  std::vector<layout::Detour> added;
  // For each site that was asked for, and for each other one whose detour was replaced.
  std::vector<SiteOutcome> outcomes;
};

class Patcher {
 public:
  struct Options {
    // Where new code goes. If that is beyond the reach of a jump from the module, sites need traps.
    RuntimeAddress code_address;
    std::function<Entry(SiteKey)> entry_of;
    std::optional<uint64_t> room;  // how much code may go there; without it, a guess
    // Then an update with a refusal holds only the refusals, and must not be committed.
    bool stops_at_refusals = false;
  };

  Patcher(std::shared_ptr<ModuleCode> code, LoadBias bias);
  Patcher(const Patcher& other);
  Patcher(Patcher&& other) noexcept;
  ~Patcher();

  // Plans for `changed` sites, which are new or have a new body, and for `dropped` ones. It replaces only
  // the detours that these touch. Nothing is remembered until commit(), so it can be called again with
  // another address if the code did not fit.
  Result<PatchUpdate> plan(std::span<const SiteKey> changed, std::span<const SiteKey> dropped,
                           const BodyMaker& make_body, const Options& options);
  // The last plan is in the target now.
  void commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::patch
