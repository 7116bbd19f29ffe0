#include "cli/manual_pages.h"

#include <fmt/format.h>

namespace weft::cli {
namespace {

constexpr std::string_view kOverview = R"(.SH DESCRIPTION
Weft traces and profiles live programs, with no rebuild or restart.
Probes run as native code inside the target, and the kernel's events stand on the same timeline.
Results go to standard output, notices and errors to standard error.
.SH "EXIT STATUS"
That of a launched command, or 128+N if signal N ended it; 0 after detaching from a process;
125 for weft's own failures; 126 if the command cannot be run, and 127 if it is not found.
.SH ENVIRONMENT
.TP
.B NO_COLOR
Turns colour off.
.TP
.B WEFT_CATALOGUE_PATH
Further catalogues for
.BR weft\-explain (1).
)";

constexpr std::string_view kWhereTheManualIs = R"(.PP
The manual, with a tutorial and the probe language, is in
.I share/doc/weft
under the prefix that weft is installed to.
)";

// No line of it can be taken for a request.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char character : text) {
    if (character == '\\') {
      escaped += "\\e";
    } else if (character == '-') {
      escaped += "\\-";
    } else if (character == '\'') {
      escaped += "\\(aq";
    } else {
      escaped += character;
      if (character == '\n') escaped += "\\&";
    }
  }
  return escaped;
}

std::string page_head(const std::string& name, std::string_view summary) {
  return fmt::format(".TH {} 1 \"\" \"weft {}\" \"Weft manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n", name,
                     version(), name, roff(summary).substr(2));
}

std::string synopsis_of(const Command& command) {
  std::string line = "weft " + command.name + " [OPTION]...";
  for (const Flag& flag : command.flags) {
    if (flag.is_positional()) line += flag.is_required ? " " + flag.names : " [" + flag.names + "]";
  }
  return line + (command.launched != nullptr ? " [-- COMMAND [ARG]...]" : "");
}

}  // namespace

std::string overview_page(std::span<const Command> commands) {
  std::string page = page_head("weft", "trace and profile live programs");
  page += ".SH SYNOPSIS\nweft COMMAND [OPTION]...\n.SH COMMANDS\n";
  for (const Command& command : commands)
    page += fmt::format(".TP\n.BR weft\\-{} (1)\n{}.\n", command.name, roff(command.summary));
  return fmt::format("{}{}.SH \"SEE ALSO\"\n.BR gdb (1),\n.BR perf (1),\n.BR strace (1)\n{}", page, kOverview,
                     kWhereTheManualIs);
}

std::string command_page(const Command& command) {
  std::string page = page_head("weft-" + command.name, command.summary);
  page += fmt::format(".SH SYNOPSIS\n{}\n.SH OPTIONS\n", roff(synopsis_of(command)));
  for (const Flag& flag : command.flags) {
    const std::string value =
        flag.choices.empty() ? flag.value_name : fmt::format("{}", fmt::join(flag.choices, "|"));
    page +=
        fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n",
                    roff(fmt::format("{}", fmt::join(flag.spellings(), ", "))), roff(value), roff(flag.help));
  }
  if (!command.examples.empty()) page += fmt::format(".SH EXAMPLES\n.nf\n{}\n.fi\n", roff(command.examples));
  return fmt::format("{}.SH \"SEE ALSO\"\n.BR weft (1)\n{}", page, kWhereTheManualIs);
}

}  // namespace weft::cli
