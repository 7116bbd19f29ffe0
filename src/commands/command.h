// A command is a description of its flags, and the function that runs once they have been read.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "error/result.h"

namespace weft::cli {

struct Flag {
  // A bool takes no value, and a list can be given several times.
  using Target = std::variant<bool*, int*, int64_t*, std::optional<int>*, std::optional<int64_t>*,
                              std::string*, std::optional<std::string>*, std::vector<std::string>*>;

  std::string names;  // "-e,--call", or "FILE" for an argument that is known by its place
  Target target;
  std::string value_name;
  std::string help;
  std::vector<std::string> choices;
  bool is_required = false;

  [[nodiscard]] bool is_positional() const { return !names.starts_with('-'); }
  [[nodiscard]] std::vector<std::string> spellings() const;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  std::function<Result<int>()> run;  // owns what the flags point to; returns the status to exit with
  // For a command that launches one: gets the words after "--". Without it, they are arguments.
  std::vector<std::string>* launched = nullptr;
  std::string examples;
  // From its first argument on, a word that starts with a dash is an argument too.
  bool takes_dashed_arguments = false;
};

}  // namespace weft::cli
