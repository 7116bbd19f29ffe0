#include "process/wrappers.h"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "process/memory.h"
#include "process/proc_files.h"

namespace weft::process {
namespace {

constexpr auto kListedWrappers = std::to_array<std::string_view>(
    {"env",     "nice",    "nohup",   "stdbuf", "chroot",    "runcon",  "taskset", "chrt",    "ionice",
     "choom",   "prlimit", "setarch", "setsid", "uclampset", "setpriv", "unshare", "nsenter", "numactl",
     "busybox", "sh",      "ash",     "dash",   "bash",      "ksh",     "zsh"});

std::string last_part_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// As it was given to exec. For a script that is the script, while /proc/PID/exe is its interpreter.
std::string executed_path(pid_t pid) {
  const Result<std::string> vector = read_file(proc_path(pid, "auxv"));
  const Result<Memory> memory = Memory::open(pid);
  if (!vector || !memory) return "";
  for (ByteReader reader(as_bytes(*vector)); reader.remaining() >= sizeof(Elf64_auxv_t);) {
    const auto type = reader.read<uint64_t>();
    const RuntimeAddress value(reader.read<uint64_t>());
    if (type != AT_EXECFN) continue;
    Bytes text(PATH_MAX);
    text.resize(memory->read_some(value, text));
    return std::string(ByteReader(text).c_string());
  }
  return "";
}

bool is_script(pid_t pid, const std::string& path) {
  const Result<Descriptor> file =
      Descriptor::open(proc_path(pid, path.starts_with('/') ? "root" : "cwd/") + path, O_RDONLY | O_NONBLOCK);
  std::array<uint8_t, 2> start{};
  return file && read_fully(file->get(), start) && as_text(start) == "#!";
}

}  // namespace

bool is_listed_wrapper(std::string_view path) {
  return std::ranges::count(kListedWrappers, path.substr(path.rfind('/') + 1)) != 0;
}

std::optional<std::string> WrapperChain::take_program(pid_t pid) {
  const std::string path = executed_path(pid);
  if (is_script(pid, path)) return last_part_of(script_ = path);
  // After `#!/usr/bin/env python3`, the script is still to be run.
  if (!script_.empty() && std::ranges::count(read_command_line(pid), script_) != 0)
    return last_part_of(script_);
  std::error_code failure;
  const std::string file = std::filesystem::read_symlink(proc_path(pid, "exe"), failure);
  if (is_listed_wrapper(path) || is_listed_wrapper(file)) return last_part_of(path);
  return std::nullopt;
}

}  // namespace weft::process
