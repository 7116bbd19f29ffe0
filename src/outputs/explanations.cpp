#include "outputs/explanations.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "outputs/escape.h"
#include "outputs/json_writer.h"

namespace weft::outputs {
namespace {

std::string explanation_as_json(const Explanation& it) {
  JsonWriter json;
  json.open_line("error").member("id", it.id).member("name", it.error.name);
  json.member("message", it.meaning + (it.remedy.empty() ? "" : " " + it.remedy));
  write_error_fields(json, it.error);
  json.member("source", it.source).member("meaning", it.meaning).member("remedy", it.remedy);
  if (it.failure) json.member("failure", *it.failure).member("unix_seconds", it.unix_seconds);
  std::string line;
  json.close_line(line);
  return line;
}

}  // namespace

std::string format_explanation(const Explanation& explanation, Format format, bool as_row) {
  if (format == Format::json) return explanation_as_json(explanation);
  const std::string name = escape_for_terminal(explanation.error.name);
  const std::string meaning = escape_for_terminal(explanation.meaning);
  if (as_row) return fmt::format("{:<36} {}\n", name, meaning);
  std::string lines;
  if (explanation.unix_seconds != 0)
    lines = fmt::format("{:%F %T}  ", fmt::localtime(static_cast<time_t>(explanation.unix_seconds)));
  lines += fmt::format("{}  ({})\n  meaning: {}\n", name, explanation.id, meaning);
  if (!explanation.remedy.empty()) lines += "  remedy:  " + escape_for_terminal(explanation.remedy) + "\n";
  return lines;
}

}  // namespace weft::outputs
