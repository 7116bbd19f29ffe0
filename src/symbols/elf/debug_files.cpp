#include "symbols/elf/debug_files.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <functional>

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
      return std::ranges::equal(file.build_id(), candidate.build_id());
    }
    return checksum == crc32_z(0, candidate.bytes().data(), candidate.bytes().size());
  });
}

std::unique_ptr<ElfFile> first_with_build_id(const std::vector<std::string>& paths, const std::string& root,
                                             ByteView build_id) {
  if (build_id.empty()) return nullptr;
  return first_accepted(paths, root,
                        [&](const ElfFile& file) { return std::ranges::equal(file.build_id(), build_id); });
}

}  // namespace

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& file, const std::string& root) {
  auto found = first_with_build_id({path_for(file.build_id())}, root, file.build_id());
  return found != nullptr ? std::move(found) : follow_debug_link(file, root);
}

std::unique_ptr<ElfFile> find_supplement(const ElfFile& debug_file, const std::string& name,
                                         ByteView build_id, const std::string& root) {
  const std::string named = name.starts_with('/') ? name : directory_of(debug_file.real_path()) + "/" + name;
  return first_with_build_id({named, path_for(build_id)}, root, build_id);
}

}  // namespace weft::symbols
