// The code and the data of a process that weft only looks at.
#pragma once

#include <unordered_map>

#include "stacks/address_space.h"
#include "stacks/unwinder.h"
#include "symbols/data_names.h"

namespace weft::threads {

class LiveCode {
 public:
  struct Stack {
    std::vector<uint64_t> frames;  // an address inside each one's instruction, innermost first
    bool is_cut = true;
    bool used_other_registers = false;  // than rsp and rip
  };

  LiveCode(pid_t pid, stacks::ImageFinder& finder) : pid_(pid), finder_(finder) {}

  void read_maps();
  [[nodiscard]] const std::vector<process::MemoryMap>& code_maps() const { return code_maps_; }
  // It changes with those.
  [[nodiscard]] uint64_t version() const { return version_; }
  // Empty if nothing was mapped there.
  [[nodiscard]] RuntimeRange mapping_at(uint64_t address) const;

  Stack unwind(ByteView copy, const stacks::Unwinder::Registers& registers, size_t most_frames);
  trace::Symbol describe(uint64_t address);
  // By the symbol table alone, which is quick. Empty if it has none.
  std::string_view symbol_at(uint64_t address);
  std::string_view module_at(uint64_t address);
  // Its address, if it is in no variable.
  const std::string& name_of_object(uint64_t address, uint64_t size);
  // The executable comes first.
  const Result<std::vector<stacks::LoadedImage>>& images();

 private:
  const stacks::LoadedImage* image_at(uint64_t address);

  pid_t pid_;
  stacks::ImageFinder& finder_;
  std::vector<RuntimeRange> mappings_;
  std::vector<process::MemoryMap> code_maps_;
  uint64_t version_ = 0;
  stacks::AddressSpace space_;
  std::unordered_map<uint64_t, symbols::UnwindRow> rules_;
  std::optional<Result<std::vector<stacks::LoadedImage>>> images_;
  symbols::DataNames data_;
  std::unordered_map<uint64_t, std::string> object_names_;
};

}  // namespace weft::threads
