// Reads --collect's expressions from a process, by the interpreter.
#pragma once

#include "features/stacks/snapshot.h"
#include "lang/compiler.h"

namespace weft::thread_stacks {

class Globals {
 public:
  static Result<Globals> compile(const Request& request, threads::LiveCode& code);

  [[nodiscard]] bool has_thread_locals() const;
  [[nodiscard]] std::vector<CollectedValue> read(const threads::Look& look,
                                                 const process::Memory& memory) const;

 private:
  std::vector<lang::CompiledProbe> compiled_;
};

}  // namespace weft::thread_stacks
