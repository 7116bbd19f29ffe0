#include "symbols/elf/debug_files.h"

#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "symbols/elf/debug_server.h"

namespace weft::symbols {
namespace {

constexpr const char* kDebugDirectory = "/usr/lib/debug";

std::string directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

std::string path_for(ByteView build_id) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string path = std::string(kDebugDirectory) + "/.build-id/";
  for (size_t index = 0; index < build_id.size(); index++) {
    if (index == 1) path += '/';
    path += {kDigits[build_id[index] >> 4U], kDigits[build_id[index] & 15U]};
  }
  return path + ".debug";
}

std::unique_ptr<ElfFile> first_accepted(const std::vector<std::string>& paths, const std::string& root,
                                        const std::function<bool(const ElfFile&)>& accepts) {
  for (const std::string& prefix : {root, std::string()}) {
    for (const std::string& path : paths) {
      // The name comes from the target, and could be that of a FIFO.
      auto descriptor = Descriptor::open(prefix + path, O_RDONLY | O_NONBLOCK);
      if (!descriptor) continue;
      auto file = ElfFile::open(std::move(*descriptor), prefix + path);
      if (file && accepts(**file)) return std::move(*file);
    }
    if (root.empty()) break;
  }
  return nullptr;
}

// A debug link may also lead to the file itself, or to another that is stripped.
bool is_of_build(const ElfFile& candidate, ByteView build_id, const ElfFile& wanting) {
  if (std::ranges::equal(candidate.build_id(), build_id)) return true;
  if (candidate.has_dwarf())
    report_debug_file(
        error("symbols.other_build", {{"path", candidate.real_path()}, {"module", wanting.path()}}));
  return false;
}

std::unique_ptr<ElfFile> follow_debug_link(const ElfFile& file, const std::string& root) {
  const Section* link = file.find_section(".gnu_debuglink");
  if (link == nullptr) return nullptr;
  const std::string name(string_at(link->bytes, 0));
  const auto checksum = read_at<uint32_t>(link->bytes, round_up(name.size() + 1, 4));
  std::vector<std::string> paths;
  for (const std::string& directory : {directory_of(file.real_path()), directory_of(file.path())}) {
    for (const std::string& place : {directory, directory + "/.debug", kDebugDirectory + directory}) {
      paths.push_back(std::string(place).append("/").append(name));
    }
  }
  return first_accepted(paths, root, [&](const ElfFile& candidate) {
    if (candidate.real_path() == file.real_path()) return false;
    if (!file.build_id().empty() && !candidate.build_id().empty()) {
      return is_of_build(candidate, file.build_id(), file);
    }
    return checksum == crc32_z(0, candidate.bytes().data(), candidate.bytes().size());
  });
}

std::unique_ptr<ElfFile> first_with_build_id(const std::vector<std::string>& paths, const std::string& root,
                                             ByteView build_id, const ElfFile& wanting) {
  if (build_id.empty()) return nullptr;
  return first_accepted(paths, root,
                        [&](const ElfFile& file) { return is_of_build(file, build_id, wanting); });
}

std::unique_ptr<ElfFile> from_server(ByteView build_id, const ElfFile& wanting) {
  // The kernel's own code for processes has no file.
  const auto path =
      wanting.path().starts_with('[') ? std::nullopt : fetch_debug_file(build_id, wanting.path());
  return path ? first_with_build_id({*path}, "", build_id, wanting) : nullptr;
}

// The path may be listed as it was before /lib and /bin moved into /usr.
bool lists_file(std::string_view list, const std::string& path) {
  return list.find("\n" + path + "\n") != std::string_view::npos ||
         (path.starts_with("/usr/") && list.find("\n" + path.substr(4) + "\n") != std::string_view::npos);
}

}  // namespace

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& file, const std::string& root) {
  auto found = first_with_build_id({path_for(file.build_id())}, root, file.build_id(), file);
  if (found == nullptr) found = follow_debug_link(file, root);
  return found != nullptr ? std::move(found) : from_server(file.build_id(), file);
}

std::unique_ptr<ElfFile> find_supplement(const ElfFile& debug_file, const std::string& name,
                                         ByteView build_id, const std::string& root) {
  const std::string named = name.starts_with('/') ? name : directory_of(debug_file.real_path()) + "/" + name;
  auto found = first_with_build_id({named, path_for(build_id)}, root, build_id, debug_file);
  return found != nullptr ? std::move(found) : from_server(build_id, debug_file);
}

std::unique_ptr<ElfFile> find_package(const ElfFile& file, const ElfFile& debug_file,
                                      const std::string& root) {
  return first_accepted(
      {file.path() + ".dwp", file.real_path() + ".dwp", debug_file.real_path() + ".dwp",
       kDebugDirectory + file.path() + ".dwp"},
      root, [](const ElfFile& package) { return package.find_section(".debug_cu_index") != nullptr; });
}

std::unique_ptr<ElfFile> open_embedded_symbols(const ElfFile& file) {
  constexpr size_t kLargest = 256 << 20;
  const Section* section = file.find_section(".gnu_debugdata");
  if (section == nullptr) return nullptr;
  const Result<Mapping> room = Mapping::anonymous(kLargest);
  uint64_t memory_limit = kLargest;
  size_t read = 0;
  size_t size = 0;
  if (!room ||
      lzma_stream_buffer_decode(&memory_limit, 0, nullptr, section->bytes.data(), &read,
                                section->bytes.size(), room->bytes().data(), &size, kLargest) != LZMA_OK)
    return nullptr;
  Descriptor copy(memfd_create("weft-symbols", MFD_CLOEXEC));
  if (!copy || !write_all(copy.get(), room->bytes().first(size))) return nullptr;
  auto opened = ElfFile::open(std::move(copy), file.path());
  return opened ? std::move(*opened) : nullptr;
}

std::string debian_package_of(const ElfFile& file, const std::string& root) {
  constexpr size_t kLongestList = 16 << 20;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(root + "/var/lib/dpkg/info", failure), end;
       !failure && entry != end; entry.increment(failure)) {
    if (entry->path().extension() != ".list" || !entry->is_regular_file(failure)) continue;
    const Result<std::string> list = read_file(entry->path(), kLongestList);
    const std::string name = entry->path().stem();
    if (list && lists_file(*list, file.path())) return name.substr(0, name.find(':'));
  }
  return "";
}

}  // namespace weft::symbols
