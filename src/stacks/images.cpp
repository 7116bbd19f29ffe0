#include "stacks/images.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/descriptor_limit.h"
#include "process/access.h"
#include "stacks/memory_image.h"

namespace weft::stacks {
namespace {

using process::MemoryMap;
using process::proc_path;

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

// A program may move its code into anonymous memory, for huge pages. That still follows the file's header.
void name_moved_code(std::span<MemoryMap> maps) {
  for (size_t index = 1; index < maps.size(); index++) {
    const MemoryMap& before = maps[index - 1];
    MemoryMap& map = maps[index];
    const bool follows_header = before.inode != 0 && before.offset == 0 && !before.executable &&
                                before.range.end == map.range.begin && !before.path.starts_with("/memfd:");
    if (!follows_header || !map.executable || map.inode != 0 || !map.path.empty()) continue;
    map = {map.range, true, before.range.size(), before.device, before.inode, before.path, before.deleted};
  }
}

// musl's has no soname.
bool is_loader(const symbols::Module& module) {
  return module.interpreter().empty() && (module.soname().starts_with("ld-") || module.find_symbol("__dls3"));
}

// Some libraries name an interpreter too, as glibc does.
bool is_program(const symbols::Module& module) {
  return !module.interpreter().empty() && module.soname().empty();
}

}  // namespace

Result<ImageFinder::Opened> ImageFinder::open(pid_t task, const MemoryMap& map,
                                              std::span<const MemoryMap> maps, bool is_executable) {
  // One for the file, and one for its debug file.
  if (!check_spare_descriptors(2)) return note_descriptor_shortage({EMFILE});
  std::optional<Descriptor> mapped = open_mapped_file(task, map, is_executable);
  struct stat status {};
  if (mapped) fstat(mapped->get(), &status);
  const std::array identity = {
      map.device, map.inode, static_cast<uint64_t>(status.st_size),
      static_cast<uint64_t>(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec)};
  // A file that has been replaced since weft opened it is still the best copy: the one in memory has edits.
  const auto known = mapped ? opened_.find(identity) : opened_.lower_bound(identity);
  if (known != opened_.end() && known->first[0] == map.device && known->first[1] == map.inode)
    return known->second;

  std::optional<Error> why_from_memory;
  if (!mapped && map.inode != 0) {
    why_from_memory = map.deleted ? error("target.file_replaced", {{"path", map.path}})
                                  : error("target.file_unreadable", {{"path", map.path}});
  }
  // A failure here is the process's, which may just have ended, so it is not kept.
  if (!mapped) mapped = WEFT_TRY(copy_image_from_memory(task, map, maps));
  const auto open_anew = [&]() -> Result<Opened> {
    const auto module =
        WEFT_TRY(symbols::Module::open(std::move(*mapped), map.path, proc_path(task, "root")));
    return Opened{module, std::make_shared<patch::ModuleCode>(module), why_from_memory};
  };
  return opened_.emplace(identity, open_anew()).first->second;
}

std::optional<LoadedImage> ImageFinder::place(const Opened& opened, const MemoryMap& map,
                                              bool is_executable) {
  const std::optional<LoadBias> bias = bias_of(*opened.module, map);
  if (!bias) return std::nullopt;
  return LoadedImage{{opened.module, *bias, is_executable},
                     opened.code,
                     bias->to_runtime(extent_of(*opened.module)),
                     map.inode,
                     opened.why_from_memory};
}

Result<std::vector<LoadedImage>> ImageFinder::images_of(pid_t pid) {
  const pid_t task = process::live_thread_of(pid);
  Result<std::vector<MemoryMap>> maps = process::read_maps(task);
  std::error_code failure;
  const std::string executable = std::filesystem::read_symlink(proc_path(task, "exe"), failure);
  if (!maps || failure) return process::explain_refusal(task);
  name_moved_code(*maps);

  std::vector<LoadedImage> images;
  bool has_executable = false;
  for (const MemoryMap& map : *maps) {
    if (!map.executable || (map.inode == 0 && map.path != "[vdso]")) continue;
    if (!images.empty() && images.back().range.contains(map.range.begin)) continue;
    const bool is_executable = !has_executable && executable == shown_path_of(map);
    const Result<Opened> opened = open(task, map, *maps, is_executable);
    if (!opened && (is_executable || opened.error().name == "system.out_of_descriptors"))
      return opened.error();
    std::optional<LoadedImage> image = opened ? place(*opened, map, is_executable) : std::nullopt;
    if (!image) continue;
    images.push_back(std::move(*image));
    has_executable |= is_executable;
  }
  if (!has_executable) return error("target.no_executable", {{"pid", pid}, {"path", executable}});
  const auto put_executable_first = [&] {
    std::ranges::stable_partition(images,
                                  [](const LoadedImage& loaded) { return loaded.image.is_executable; });
  };
  put_executable_first();
  if (!is_loader(images.front().module())) return images;

  images.front().image.is_executable = false;
  if (const auto program = std::ranges::find_if(images, is_program, &LoadedImage::module);
      program != images.end())
    program->image.is_executable = true;
  put_executable_first();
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
  return opened ? place(*opened, map, is_executable) : std::nullopt;
}

std::optional<LoadedImage> ImageFinder::moved_image_at(pid_t task, RuntimeAddress address) {
  Result<std::vector<MemoryMap>> maps = process::read_maps(task);
  if (!maps) return std::nullopt;
  name_moved_code(*maps);
  const auto map =
      std::ranges::find_if(*maps, [&](const MemoryMap& it) { return it.range.contains(address); });
  return map != maps->end() && map->inode != 0 ? image_at(task, *map) : std::nullopt;
}

Result<std::vector<symbols::Image>> images_of_process(int pid) {
  WEFT_TRY(process::check_proc_is_own());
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

}  // namespace weft::stacks
