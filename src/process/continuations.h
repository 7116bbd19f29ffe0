// Every place at which a stopped process will go on: its threads, and the frames of their signal handlers.
#pragma once

#include <functional>

#include "process/code_map.h"
#include "process/memory.h"
#include "process/thread.h"

namespace weft::process {

// Each move takes effect at once, since the keeper can be killed before the thread is resumed.
class Continuations {
 public:
  Continuations(std::span<Thread* const> threads, const Memory& memory,
                std::span<const RuntimeRange> avoided);

  // Before the edits are made, moves those that they would overwrite. A detour works without its edits.
  void enter_early(std::span<const layout::Detour> coming);
  void undo_early_entries();
  // Takes those in the detours that `is_going` back to the program's own code. enter() or finish() follows.
  void leave(const CodeMap& code, const std::function<bool(layout::DetourId)>& is_going);
  // Moves those that cannot go on where they are, or that would run a site's probes twice.
  void enter(const CodeMap& code);
  void finish() const;

  [[nodiscard]] bool any_inside(std::span<const RuntimeRange> ranges) const;
  // Watches the handlers whose frames lead into generated code, to learn whether those frames get out of
  // sight.
  void watch_frames(const CodeMap& code) const;

 private:
  struct Continuation {
    Registers registers;
    Thread* thread = nullptr;
    Thread* handling_thread = nullptr;  // for a frame
    RuntimeAddress frame;
    std::optional<RuntimeAddress> before_early_entry;
    std::optional<layout::ProgramPoint> point;
    bool stays = false;
  };

  void write_back(const Continuation& continuation) const;

  const Memory& memory_;
  std::vector<Continuation> all_;
};

}  // namespace weft::process
