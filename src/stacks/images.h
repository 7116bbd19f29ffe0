// The ELF files that a process has loaded.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "patch/module_code.h"
#include "process/proc_files.h"
#include "symbols/module.h"

namespace weft::stacks {

struct LoadedImage {
  symbols::Image image;
  std::shared_ptr<patch::ModuleCode> code;
  RuntimeRange range;  // all of its segments
  uint64_t inode = 0;
  std::optional<Error> why_from_memory;  // and not from its file

  [[nodiscard]] const symbols::Module& module() const { return *image.module; }
  [[nodiscard]] bool is_vdso() const { return module().path() == "[vdso]"; }
};

// Opens each file once, however many processes have it.
class ImageFinder {
 public:
  // The executable comes first. Only it must be readable: other code that is not ELF is left out. If the
  // loader was run by name, the executable is the program that it was given, and missing until that is
  // mapped.
  Result<std::vector<LoadedImage>> images_of(pid_t pid);
  // For one executable mapping, of a process that may have ended. Nothing if it is no readable ELF file.
  std::optional<LoadedImage> image_at(pid_t task, const process::MemoryMap& map);
  // For an address in anonymous memory: the file whose code the program has moved there.
  std::optional<LoadedImage> moved_image_at(pid_t task, RuntimeAddress address);

 private:
  struct Opened {
    std::shared_ptr<symbols::Module> module;
    std::shared_ptr<patch::ModuleCode> code;
    std::optional<Error> why_from_memory;
  };

  Result<Opened> open(pid_t task, const process::MemoryMap& map, std::span<const process::MemoryMap> maps,
                      bool is_executable);
  static std::optional<LoadedImage> place(const Opened& opened, const process::MemoryMap& map,
                                          bool is_executable);

  // By device, inode, size and time of change: a file can be overwritten in place between two loads.
  std::map<std::array<uint64_t, 4>, Result<Opened>> opened_;
};

Result<std::vector<symbols::Image>> images_of_process(int pid);

Result<void> refuse_go_program(const symbols::Module& executable);

}  // namespace weft::stacks

namespace weft::recording {
using stacks::LoadedImage;
}
