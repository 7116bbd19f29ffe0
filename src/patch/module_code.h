// What the machine code of one module does, as far as patching it needs to know. It is read from the file,
// on demand, and serves every process that has the module. Not thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "codegen/body.h"
#include "symbols/module.h"

namespace weft::patch {

struct FunctionExit {
  FileAddress address;
  codegen::Exit exit;
};

struct SystemCallSite {
  FileRange instruction;
  uint32_t number = 0;
};

class ModuleCode {
 public:
  explicit ModuleCode(std::shared_ptr<symbols::Module> module);
  ~ModuleCode();

  // Fails, with the nearest instructions, unless one starts at `address`.
  Result<void> check_instruction_start(FileAddress address);
  // Every `ret` and tail call by which a call of the function can leave, those in its `.cold` parts and
  // in code that it runs on into included. Fails if its code cannot be decoded, or is not entered by calls.
  Result<std::vector<FunctionExit>> exits_of(FileAddress entry, LoadBias bias);
  // Whether calls of another function may leave by the same exits, as mempcpy does by memcpy's.
  bool shares_exits(FileAddress entry);
  // Where a call of the function runs on into the entry of another one, as strcasecmp does. That is a tail
  // call to whoever probes the other function too.
  std::vector<FunctionExit> falls_of(FileAddress entry);
  // Where the direct calls and jumps of the code unit at `entry` lead.
  std::vector<FileAddress> branch_targets_of(FileAddress entry);
  // The lowest address that a direct jump of the code unit at `entry` may lead back to.
  std::optional<FileAddress> first_loop_of(FileAddress entry);
  // The call instruction that returns to this address, if there is one.
  std::optional<FileAddress> call_before(FileAddress return_address);
  // Each `syscall` instruction that the code before it gives one of these numbers.
  std::vector<SystemCallSite> find_system_calls(std::span<const uint32_t> numbers);
  std::vector<FileAddress> find_gs_base_writes();
  // The functions whose addresses the IFUNC resolver at `entry` takes.
  std::vector<FileAddress> ifunc_candidates(FileAddress entry);

  struct State;
  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace weft::patch
