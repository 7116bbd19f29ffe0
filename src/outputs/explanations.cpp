#include "outputs/explanations.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "outputs/escape.h"

namespace weft::outputs {
namespace {

std::string explanation_as_json(const Explanation& it) {
  const std::string message = it.meaning + (it.remedy.empty() ? "" : " " + it.remedy);
  const std::string logged =
      it.failure ? fmt::format(R"(,"failure":{},"unix_seconds":{})", *it.failure, it.unix_seconds) : "";
  return fmt::format(
      R"({{"type":"error","id":{},"name":{},"message":{},"fields":{},"source":{},"meaning":{},"remedy":{}{}}})"
      "\n",
      json_string(it.id), json_string(it.error.name), json_string(message), json_fields(it.error),
      json_string(it.source), json_string(it.meaning), json_string(it.remedy), logged);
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
