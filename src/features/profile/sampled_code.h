// Unwinds the samples of one process, and names each address the first time that a frame is seen there.
#pragma once

#include <unordered_map>

#include "features/profile/capture.h"
#include "stacks/address_space.h"

namespace weft::profiling {

// Of the frames that stand for causes.
constexpr std::string_view kWaitModule = "[wait]";
// For a thread that has run, and was never found running.
constexpr std::string_view kUnreadCause = "running";

enum class StackEnd : uint8_t { outermost, too_deep, no_rule };

class SampledCode {
 public:
  // What all processes of a recording share.
  struct Common {
    stacks::ImageFinder images;
    trace::AddressSpaceId next_id = 1 << 24;  // above those of probed processes
  };
  struct KnownAddress {
    bool has_name = false;
    bool is_generated = false;
    symbols::UnwindRow rule;
  };

  explicit SampledCode(Common& common, stacks::AddressSpace space = {})
      : common_(common), id_(common.next_id++), space_(std::move(space)) {}

  // It changes when other code takes the place of code that has been named.
  [[nodiscard]] trace::AddressSpaceId id() const { return id_; }
  [[nodiscard]] const stacks::AddressSpace& space() const { return space_; }
  [[nodiscard]] bool contains(uint64_t address) const { return space_.contains(RuntimeAddress(address)); }
  void add(const process::MemoryMap& map);

  // Both name new addresses in `output`. `pid` is a process that has this code.
  KnownAddress look_up(RuntimeAddress address, int32_t pid, kernel::SourceOutput& output);
  // An address that stands for what a thread waits for. It names that too.
  uint64_t address_of_cause(const std::string& cause, kernel::SourceOutput& output);
  // Appends an address inside the instruction of each frame, innermost first.
  StackEnd unwind(const RawSample& sample, int32_t pid, kernel::SourceOutput& output,
                  std::vector<uint64_t>& frames);

 private:
  Common& common_;
  trace::AddressSpaceId id_;
  stacks::AddressSpace space_;
  std::unordered_map<uint64_t, KnownAddress> known_;
  std::unordered_map<std::string, uint64_t> causes_;
};

}  // namespace weft::profiling
