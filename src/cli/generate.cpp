// `weft generate`: what a package holds beside the program.
#include <fcntl.h>

#include <filesystem>

#include "base/descriptor.h"
#include "cli/manual_pages.h"

namespace weft::cli {
namespace {

Result<void> write_generated(const std::filesystem::path& path, std::string_view text) {
  std::error_code shown_by_open;
  std::filesystem::create_directories(path.parent_path(), shown_by_open);
  const Descriptor file = WEFT_TRY(Descriptor::open(path, O_WRONLY | O_CREAT | O_TRUNC));
  return write_all(file.get(), as_bytes(text));
}

Result<int> run_generate(const std::filesystem::path& folder) {
  const std::vector<Command> commands = all_commands();
  WEFT_TRY(write_generated(folder / "man/man1/weft.1", overview_page(commands)));
  for (const Command& command : commands)
    WEFT_TRY(write_generated(folder / "man/man1" / ("weft-" + command.name + ".1"), command_page(command)));
  WEFT_TRY(write_generated(folder / "bash-completion/completions/weft", bash_completion(commands)));
  WEFT_TRY(write_generated(folder / "zsh/site-functions/_weft", zsh_completion(commands)));
  return 0;
}

}  // namespace

Command generate_command() {
  const auto folder = std::make_shared<std::string>();
  return {"generate",
          "Write the man pages, and completion for bash and zsh",
          {{"FOLDER", folder.get(), "", "Laid out as /usr/share is; for yourself, ~/.local/share", {}, true}},
          [folder] { return run_generate(*folder); }};
}

}  // namespace weft::cli
