#include "outputs/metric_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <iterator>

#include "outputs/escape.h"

namespace weft::outputs {
namespace {

// "o->userId" becomes "o_userid".
std::string label_name_from(std::string_view text) {
  std::string name;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x80 && std::isalnum(code) != 0) {
      name += static_cast<char>(std::tolower(code));
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  if (name.empty()) return "key";
  return name[0] <= '9' ? "key_" + name : name;
}

}  // namespace

MetricLabels MetricLabels::with(std::string_view name, std::string_view value) const {
  const std::string plain = label_name_from(name);
  std::string chosen = plain;
  for (int number = 2; std::ranges::count(taken_, chosen) != 0; number++)
    chosen = fmt::format("{}_{}", plain, number);
  MetricLabels more = *this;
  more.text_ += fmt::format("{}{}=\"", text_.empty() ? "" : ",", chosen);
  for (const char letter : escape_for_terminal(value)) {
    if (letter == '\\' || letter == '"') more.text_ += '\\';
    more.text_ += letter;
  }
  more.text_ += '"';
  more.taken_.push_back(std::move(chosen));
  return more;
}

MetricLabels MetricLabels::with_reserved(std::string_view name, std::string_view value) const {
  MetricLabels more = *this;
  more.text_ += fmt::format(",{}=\"{}\"", name, value);
  return more;
}

void MetricPage::add(const std::string& name, std::string_view help, const MetricLabels& labels,
                     std::string_view value) {
  const bool is_bucket = name.ends_with("_bucket");
  const bool is_part = is_bucket || name.ends_with("_sum") || name.ends_with("_count");
  const std::string family = is_part ? name.substr(0, name.rfind('_')) : name;
  std::string& lines = families_[family];
  if (lines.empty()) {
    const char* type = is_bucket                  ? "histogram"
                       : is_part                  ? "summary"
                       : name.ends_with("_total") ? "counter"
                                                  : "gauge";
    lines = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family, help, type);
  }
  fmt::format_to(std::back_inserter(lines), "{}{{{}}} {}\n", name, labels.text(), value);
}

std::string MetricPage::text() const {
  std::string page;
  for (const auto& [name, lines] : families_) page += lines;
  return page;
}

}  // namespace weft::outputs
