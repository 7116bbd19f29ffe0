// A debugger's breakpoints. Each is an int3 where its instruction really runs, which for a moved one is in
// a detour, after the probes of that address.
#pragma once

#include <map>
#include <set>

#include "process/code_map.h"
#include "process/memory.h"

namespace weft::process {

class Breakpoints {
 public:
  explicit Breakpoints(const Memory& memory) : memory_(memory) {}

  Result<void> insert(RuntimeAddress address, const CodeMap& code);
  void remove(RuntimeAddress address);
  // Also while they are lifted, since a thread may have got there before.
  [[nodiscard]] bool has_trap_at(RuntimeAddress place) const { return traps_.contains(place); }

  // For a change to the code, with lay() after it. The calls nest.
  void lift();
  void lay(const CodeMap& code);
  // From a child that has a copy of the memory.
  void remove_from(const Memory& copy) const;
  // Turns `bytes`, as read at `address`, into what they would be without breakpoints.
  void hide(RuntimeAddress address, std::span<uint8_t> bytes) const;

 private:
  struct Trap {
    RuntimeAddress breakpoint;
    uint8_t original = 0;
  };

  Result<void> lay_trap(RuntimeAddress address, const CodeMap& code);

  const Memory& memory_;
  std::set<RuntimeAddress> wanted_;
  std::map<RuntimeAddress, Trap> traps_;
  int lifts_ = 0;
};

}  // namespace weft::process
