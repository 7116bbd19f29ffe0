// What ModuleCode keeps, for the patcher to share.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "patch/function_flow.h"
#include "patch/instruction_map.h"
#include "patch/module_code.h"
#include "patch/patcher.h"

namespace weft::patch {

struct ModuleCode::State {
  explicit State(std::shared_ptr<symbols::Module> opened) : module(std::move(opened)) {}

  InstructionMap& map();
  // Where the bytes of a `syscall` are, whether or not they are an instruction.
  std::span<const FileAddress> possible_system_calls();
  // An instruction starts at `entry`.
  const FunctionFlow& flow_of(FileAddress entry);
  // To the end of its code unit, or of the gap that it is in.
  std::span<const Instruction> instructions_from(FileAddress address);
  // The direct jumps to the site's address that must not run its body. Sorted.
  std::vector<FileAddress> branches_past(SiteKey site);

  std::shared_ptr<symbols::Module> module;
  // Each process that has the module asks for these.
  std::optional<std::vector<FileAddress>> gs_base_writes;
  std::map<std::vector<uint32_t>, std::vector<SystemCallSite>> calls_by_numbers;

 private:
  std::optional<InstructionMap> map_;
  std::optional<std::vector<FileAddress>> system_calls_;
  std::map<FileAddress, FunctionFlow> flows_;
};

}  // namespace weft::patch
