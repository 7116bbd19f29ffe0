#include "recording/kernel_facts.h"

#include <unistd.h>

#include <algorithm>

#include "layout/kernel_window.h"
#include "process/roster.h"
#include "process/wrappers.h"

namespace weft::recording {
namespace {

std::optional<FileAddress> window_of(const symbols::Module& module) {
  const symbols::Section* section = module.find_section(kernel::window_section_name());
  if (section == nullptr || section->range.size() != layout::kWindowSize) return std::nullopt;
  if (section->range.begin.value % kPageSize != 0) return std::nullopt;
  return section->range.begin;
}

// As execvp finds it.
std::string path_of_command(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* variable = getenv("PATH");
  const std::string folders = variable != nullptr ? variable : "/bin:/usr/bin";
  for (size_t begin = 0; begin <= folders.size();) {
    const size_t end = std::min(folders.find(':', begin), folders.size());
    std::string path = (end == begin ? "." : folders.substr(begin, end - begin)) + "/" + name;
    if (access(path.c_str(), X_OK) == 0) return path;
    begin = end + 1;
  }
  return name;
}

bool command_has_window(const std::string& name) {
  const std::string path = path_of_command(name);
  if (access(path.c_str(), X_OK) != 0) return false;
  const auto module = symbols::Module::open(path);
  return module && window_of(**module);
}

}  // namespace

bool probes_read_kernel_facts(const Options& options) {
  return std::ranges::any_of(options.probes,
                             [](const lang::Probe& probe) { return probe.needs.kernel_facts; });
}

bool program_reads_kernel_facts(const Options& options) {
  if (options.all_processes) return false;
  if (!options.command.empty()) {
    // A wrapper's program is somewhere among its arguments.
    const size_t words = process::is_listed_wrapper(options.command.front()) ? options.command.size() : 1;
    return std::ranges::any_of(std::span(options.command).first(words), command_has_window);
  }
  const std::vector<pid_t> members = process::Roster(options.selection).members();
  if (members.empty()) return false;
  const Result<std::vector<symbols::Image>> images = stacks::images_of_process(members.front());
  return images &&
         std::ranges::any_of(*images, [](const symbols::Image& it) { return window_in(it).has_value(); });
}

std::optional<RuntimeAddress> window_in(const symbols::Image& image) {
  const std::optional<FileAddress> window = window_of(*image.module);
  return window ? std::optional(image.bias.to_runtime(*window)) : std::nullopt;
}

}  // namespace weft::recording
