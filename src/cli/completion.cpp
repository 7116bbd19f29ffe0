#include <fmt/format.h>

#include "cli/manual_pages.h"

namespace weft::cli {
namespace {

constexpr std::string_view kBashHead = R"(# Completion for weft.
_weft() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} flags='' words='' index
  COMPREPLY=()
  for ((index = 2; index < COMP_CWORD; index++)); do
    [[ ${COMP_WORDS[index]} == -- ]] || continue
    ((index + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  done
  case ${COMP_WORDS[1]} in
)";

// With no words, bash falls back on the names of files.
constexpr std::string_view kBashTail = R"(  esac
  if ((COMP_CWORD == 1)); then
    words=$_weft_commands
  elif [[ $word == -* ]]; then
    words="$flags --help"
  fi
  [[ -z $words ]] || mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
_weft_processes() {
  local folder
  for folder in /proc/[0-9]*; do echo "${folder#/proc/}"; done
}
complete -o default -F _weft weft
)";

bool takes_process(const Flag& flag) { return flag.value_name.starts_with("PID") || flag.names == "PID"; }

bool takes_path(const Flag& flag) {
  return flag.is_positional() || flag.value_name == "FILE" || flag.value_name == "PATH" ||
         flag.value_name == "OUT";
}

std::string bash_words_for(const Flag& flag) {
  return takes_process(flag) ? "$(_weft_processes)" : fmt::format("{}", fmt::join(flag.choices, " "));
}

std::string bash_case(const Command& command) {
  std::string flags;
  std::string values;
  for (size_t place = 2; const Flag& flag : command.flags) {
    const std::string words = bash_words_for(flag);
    if (flag.is_positional()) {
      if (!words.empty()) values += fmt::format("      ((COMP_CWORD != {})) || words=\"{}\"\n", place, words);
      place++;
      continue;
    }
    for (const std::string& name : flag.spellings()) {
      flags += name + " ";
      if (!words.empty()) values += fmt::format("      [[ $before != {} ]] || words=\"{}\"\n", name, words);
    }
  }
  return fmt::format("    {})\n      flags='{}'\n{}      ;;\n", command.name, flags, values);
}

// For a description inside single quotes.
std::string zsh_text(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (std::string_view("[]:\\").find(character) != std::string_view::npos) escaped += '\\';
    escaped += character == '\'' ? std::string("'\\''") : std::string(1, character);
  }
  return escaped;
}

std::string zsh_action(const Flag& flag) {
  if (takes_process(flag)) return "_pids";
  if (!flag.choices.empty()) return fmt::format("({})", fmt::join(flag.choices, " "));
  return takes_path(flag) ? "_files" : " ";
}

std::string zsh_case(const Command& command) {
  std::string specifications;
  for (const Flag& flag : command.flags) {
    const std::string_view repeats =
        std::holds_alternative<std::vector<std::string>*>(flag.target) ? "*" : "";
    if (flag.is_positional()) {
      specifications += fmt::format(" \\\n      '{}:{}:{}'", repeats, zsh_text(flag.help), zsh_action(flag));
      continue;
    }
    const std::string value = std::holds_alternative<bool*>(flag.target)
                                  ? ""
                                  : fmt::format(":{}:{}", zsh_text(flag.value_name), zsh_action(flag));
    for (const std::string& name : flag.spellings())
      specifications += fmt::format(" \\\n      '{}{}[{}]{}'", repeats, name, zsh_text(flag.help), value);
  }
  return fmt::format("  {})\n    _arguments -S{}\n    ;;\n", command.name, specifications);
}

}  // namespace

std::string bash_completion(std::span<const Command> commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += command.name + " ";
    cases += bash_case(command);
  }
  return fmt::format("{}{}{}_weft_commands='{}help --version'\n", kBashHead, cases, kBashTail, names);
}

std::string zsh_completion(std::span<const Command> commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += fmt::format("    '{}:{}'\n", command.name, zsh_text(command.summary));
    cases += zsh_case(command);
  }
  return fmt::format(
      "#compdef weft\nif ((CURRENT == 2)); then\n  local -a names=(\n{}  )\n  _describe command names\n  "
      "return\nfi\n"
      "local at=$words[(i)--]\nif ((at < CURRENT)); then\n  shift $at words\n  ((CURRENT -= at))\n  "
      "_normal\n  return\nfi\n"
      "shift words\n((CURRENT--))\ncase $words[1] in\n{}esac\n",
      names, cases);
}

}  // namespace weft::cli
