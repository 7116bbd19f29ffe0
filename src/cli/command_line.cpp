#include "cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>

#include "base/overloaded.h"

namespace weft::cli {
namespace {

std::string problem_with_pid(const std::string& word) {
  if (word.find_first_not_of("-0123456789") == std::string::npos) return "";
  return word + " is not a process id, which pgrep finds by name";
}

void declare(CLI::App& parser, const Flag& flag) {
  const auto add_switch = [&](bool* target) { return parser.add_flag(flag.names, *target, flag.help); };
  const auto add_valued = [&](auto* target) {
    return parser.add_option(flag.names, *target, flag.help)->type_name(flag.value_name);
  };
  CLI::Option* option = std::visit(Overloaded{add_switch, add_valued}, flag.target);
  if (!flag.is_positional()) option->allow_extra_args(false);
  if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
  if (flag.names == "-p" && flag.value_name == "PID") option->check(problem_with_pid);
  option->required(flag.is_required);
}

void declare(CLI::App& weft, const Command& command) {
  CLI::App* parser = weft.add_subcommand(command.name, command.summary)->footer(command.examples);
  for (const Flag& flag : command.flags) declare(*parser, flag);
  if (command.takes_dashed_arguments) parser->positionals_at_end();
  // People leave out the "--".
  if (command.launched != nullptr && std::ranges::none_of(command.flags, &Flag::is_positional)) {
    declare(*parser, Flag{"COMMAND", command.launched, "", "The command to run, with its arguments"});
    parser->positionals_at_end();
  }
}

}  // namespace

std::vector<std::string> Flag::spellings() const { return CLI::detail::split(names, ','); }

std::string_view version() { return WEFT_VERSION; }

Result<int> run_command_line(std::span<const Command> commands, std::span<const std::string> words) {
  CLI::App weft("Traces live Linux programs with no rebuild, restart or root.", "weft");
  weft.set_version_flag("--version", "weft " WEFT_VERSION);
  weft.require_subcommand(1);
  for (const Command& command : commands) declare(weft, command);

  // What follows "--" is the target's, and no flag in it is weft's.
  const auto separator = std::ranges::find(words, "--");
  const std::vector<std::string> rest(separator + (separator != words.end() ? 1 : 0), words.end());
  std::vector<std::string> flags(words.begin(), separator);
  if (!flags.empty() && flags.front() == "help")
    std::ranges::rotate(flags, flags.begin() + 1).front() = "--help";
  const std::string first = flags.empty() ? "" : flags.front();
  const auto chosen = std::ranges::find(commands, first, &Command::name);
  const bool is_known = chosen != commands.end();
  if (!is_known && !first.starts_with('-')) return error("usage.no_such_command", {{"command", first}});
  if (is_known && chosen->launched == nullptr) flags.assign(words.begin(), words.end());

  try {
    std::ranges::reverse(flags);
    weft.parse(flags);
  } catch (const CLI::Success& request) {
    return weft.exit(request);
  } catch (const CLI::ParseError& failure) {
    return error("usage.invalid", {{"problem", failure.what()}, {"command", is_known ? first : ""}});
  }
  if (!is_known) return error("usage.no_such_command", {{"command", first}});

  if (chosen->launched != nullptr && !rest.empty()) {
    if (!chosen->launched->empty()) return error("usage.stray_words", {{"words", *chosen->launched}});
    *chosen->launched = rest;
  }
  return chosen->run();
}

}  // namespace weft::cli
