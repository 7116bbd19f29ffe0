#include "recording/images.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "process/access.h"
#include "process/memory.h"

namespace weft::recording {
namespace {

using process::MemoryMap;
using process::proc_path;

// For the vDSO, which has no file, and for a deleted library, which only root can open.
Result<Descriptor> copy_from_memory(pid_t task, const MemoryMap& wanted, std::span<const MemoryMap> maps) {
  const process::Memory memory = WEFT_TRY(process::Memory::open(task));
  Descriptor copy(memfd_create("image", MFD_CLOEXEC));
  if (!copy) return system_error("memfd_create");
  for (const MemoryMap& map : maps) {
    if (map.inode != wanted.inode || map.path != wanted.path) continue;
    Bytes bytes(map.range.size());
    bytes.resize(memory.read_some(map.range.begin, bytes));
    lseek(copy.get(), static_cast<off_t>(map.offset), SEEK_SET);
    WEFT_TRY(write_all(copy.get(), bytes));
  }
  return copy;
}

bool is_regular_file(const Descriptor& file, std::optional<uint64_t> inode) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_ino == inode.value_or(status.st_ino);
}

std::string shown_path_of(const MemoryMap& map) { return map.deleted ? map.path + " (deleted)" : map.path; }

// The path may lead elsewhere by now, or exist only in the process's own mount namespace.
std::optional<Descriptor> open_mapped_file(pid_t task, const MemoryMap& map, bool is_executable) {
  if (map.inode == 0) return std::nullopt;
  const std::string exact =
      is_executable
          ? proc_path(task, "exe")
          : proc_path(task, fmt::format("map_files/{:x}-{:x}", map.range.begin.value, map.range.end.value));
  Result<Descriptor> file = Descriptor::open(exact, O_RDONLY | O_NONBLOCK);
  // Since `map` was seen, an exec may have put another file in the same place.
  std::error_code failure;
  const bool has_same_path = std::filesystem::read_symlink(exact, failure) == shown_path_of(map);
  if (file && is_regular_file(*file, has_same_path ? std::nullopt : std::optional(map.inode)))
    return std::move(*file);
  for (const std::string& path : {proc_path(task, "root") + map.path, map.path}) {
    file = Descriptor::open(path, O_RDONLY | O_NONBLOCK);
    if (file && is_regular_file(*file, map.inode)) return std::move(*file);
  }
  return std::nullopt;
}

std::optional<LoadBias> bias_of(const symbols::Module& module, const MemoryMap& map) {
  for (const symbols::Segment& segment : module.segments()) {
    const uint64_t first_page = round_down(segment.file_offset, kPageSize);
    if (segment.executable && first_page <= map.offset &&
        map.offset < segment.file_offset + segment.bytes.size()) {
      return LoadBias{map.range.begin.value - map.offset + segment.file_offset - segment.range.begin.value};
    }
  }
  return std::nullopt;
}

FileRange extent_of(const symbols::Module& module) {
  FileRange extent = module.segments().front().range;
  for (const symbols::Segment& segment : module.segments()) {
    extent = {std::min(extent.begin, segment.range.begin), std::max(extent.end, segment.range.end)};
  }
  return extent;
}

bool name_starts_with(std::string_view file_name, std::string_view name) {
  return file_name.starts_with(name) &&
         (file_name.size() == name.size() || file_name[name.size()] == '.' || file_name[name.size()] == '-');
}

}  // namespace

Result<ImageFinder::Opened> ImageFinder::open(pid_t task, const MemoryMap& map,
                                              std::span<const MemoryMap> maps, bool is_executable) {
  std::optional<Descriptor> mapped = open_mapped_file(task, map, is_executable);
  struct stat status {};
  if (mapped) fstat(mapped->get(), &status);
  const auto open_anew = [&]() -> Result<Opened> {
    if (!mapped) mapped = WEFT_TRY(copy_from_memory(task, map, maps));
    Descriptor file = std::move(*mapped);
    const auto module = WEFT_TRY(symbols::Module::open(std::move(file), map.path, proc_path(task, "root")));
    return Opened{module, std::make_shared<patch::ModuleCode>(module)};
  };
  const std::array identity = {
      map.device, map.inode, static_cast<uint64_t>(status.st_size),
      static_cast<uint64_t>(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec)};
  auto found = opened_.find(identity);
  if (found == opened_.end()) found = opened_.emplace(identity, open_anew()).first;
  return found->second;
}

Result<std::vector<LoadedImage>> ImageFinder::images_of(pid_t pid) {
  const pid_t task = process::live_thread_of(pid);
  const Result<std::vector<MemoryMap>> maps = process::read_maps(task);
  std::error_code failure;
  const std::string executable = std::filesystem::read_symlink(proc_path(task, "exe"), failure);
  if (!maps || failure) return process::explain_refusal(task);

  std::vector<LoadedImage> images;
  bool has_executable = false;
  for (const MemoryMap& map : *maps) {
    if (!map.executable || (map.inode == 0 && map.path != "[vdso]")) continue;
    if (!images.empty() && images.back().range.contains(map.range.begin)) continue;
    const bool is_executable = !has_executable && executable == shown_path_of(map);
    const Result<Opened> opened = open(task, map, *maps, is_executable);
    if (!opened && is_executable) return opened.error();
    const std::optional<LoadBias> bias = opened ? bias_of(*opened->module, map) : std::nullopt;
    if (!bias) continue;
    images.push_back({{opened->module, *bias, is_executable},
                      opened->code,
                      bias->to_runtime(extent_of(*opened->module)),
                      map.inode});
    has_executable |= is_executable;
  }
  if (!has_executable) return error("target.no_executable", {{"pid", pid}, {"path", executable}});
  std::ranges::stable_partition(images, [](const LoadedImage& loaded) { return loaded.image.is_executable; });
  return images;
}

std::optional<LoadedImage> ImageFinder::image_at(pid_t task, const MemoryMap& map) {
  std::error_code failure;
  const std::string executable = std::filesystem::read_symlink(proc_path(task, "exe"), failure);
  const bool is_executable = executable == shown_path_of(map);
  Result<std::vector<MemoryMap>> maps = std::vector{map};
  if (map.deleted) maps = process::read_maps(task);
  if (!maps) return std::nullopt;
  const Result<Opened> opened = open(task, map, *maps, is_executable);
  const std::optional<LoadBias> bias = opened ? bias_of(*opened->module, map) : std::nullopt;
  if (!bias) return std::nullopt;
  return LoadedImage{{opened->module, *bias, is_executable},
                     opened->code,
                     bias->to_runtime(extent_of(*opened->module)),
                     map.inode};
}

Result<std::vector<symbols::Image>> images_of_process(int pid) {
  std::vector<symbols::Image> images;
  for (const LoadedImage& loaded : WEFT_TRY(ImageFinder().images_of(pid))) images.push_back(loaded.image);
  return images;
}

Result<void> refuse_go_program(const symbols::Module& executable) {
  for (const char* section : {".go.buildinfo", ".gopclntab", ".note.go.buildid"}) {
    if (executable.find_section(section) != nullptr)
      return error("target.go_runtime", {{"path", executable.path()}});
  }
  return {};
}

bool module_matches(const symbols::Module& module, std::string_view name) {
  if (name.find('/') == std::string_view::npos) {
    // musl is its own loader, and is installed under the loader's name.
    const bool is_musl = module.file_name().starts_with("ld-musl-");
    return name_starts_with(module.file_name(), name) || name_starts_with(module.soname(), name) ||
           (name == "libc" && is_musl) || (name == "vdso" && module.path() == "[vdso]");
  }
  std::error_code failure;
  return module.path() == name || module.path() == std::filesystem::weakly_canonical(
                                                       std::filesystem::absolute(name, failure), failure);
}

}  // namespace weft::recording
