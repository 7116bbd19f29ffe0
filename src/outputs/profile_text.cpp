#include <fmt/format.h>

#include <algorithm>

#include "analysis/hotspots.h"
#include "analysis/profile_feeders.h"
#include "outputs/escape.h"
#include "outputs/profile_formats.h"
#include "outputs/profile_lines.h"
#include "outputs/spelling.h"

namespace weft::outputs {
namespace {

class ProfileText {
 public:
  ProfileText(std::string& out, const analysis::StackProfile& profile)
      : out_(out), profile_(profile), spots_(analysis::find_hotspots(profile)) {}

  void append() {
    append_heading();
    if (spots_.threads.size() > 1) append_threads();
    append_modules();
    append_functions();
    if (!spots_.lines.empty()) append_lines();
    append_tree();
  }

 private:
  using Hotspots = analysis::Hotspots;
  using Share = analysis::SampleShare;

  static constexpr size_t kMostFunctions = 25;
  static constexpr size_t kMostOtherRows = 12;
  static constexpr size_t kMostTreeLines = 80;
  static constexpr size_t kWidestColumn = 32;

  [[nodiscard]] double percent_of(Share share) const {
    return 100 * static_cast<double>(share.weight) /
           static_cast<double>(std::max<uint64_t>(spots_.all.weight, 1));
  }

  [[nodiscard]] std::string percent(Share share) const {
    return share.samples == 0 ? "-" : fmt::format("{:.1f}%", percent_of(share));
  }

  [[nodiscard]] std::string function_name(uint32_t index) const {
    const auto& function = profile_.functions[index];
    return escape_for_terminal(function.name) + (function.is_inlined ? " (inlined)" : "");
  }

  [[nodiscard]] std::string module_name(uint32_t index) const {
    return escape_for_terminal(profile_.modules[index].name);
  }

  void append_heading() {
    const auto& measure = profile_.measures[analysis::kSampleAmount];
    out_ += fmt::format("{} of {}, standing for ", counted(spots_.all.samples, "sample"),
                        escape_for_terminal(measure.name));
    if (measure.unit == analysis::StackProfile::Unit::nanoseconds) {
      append_duration(out_, spots_.all.weight);
    } else {
      out_ += counted(spots_.all.weight, "event");
    }
    out_ += '\n';
  }

  // `cells` gives a row's numbers, a name that is padded to a column unless it is the last, and a last name.
  template <typename Row, typename Cells>
  void append_table(const std::array<std::string, 3>& titles, const std::vector<Row>& rows, size_t most,
                    Cells cells) {
    std::vector<std::array<std::string, 3>> lines = {titles};
    const auto has_self = [](const Row& row) { return row.self.samples != 0; };
    const auto count = static_cast<size_t>(std::ranges::count_if(rows, has_self));
    for (size_t index = 0; index < std::min(count, most); index++) lines.push_back(cells(rows[index]));
    size_t width = 0;
    for (const auto& line : lines) width = std::max(width, std::min(display_width(line[1]), kWidestColumn));
    out_ += '\n';
    for (const auto& [numbers, name, last] : lines) {
      out_.append(numbers).append("  ").append(name);
      if (!last.empty()) out_.append(width + 2 - std::min(width, display_width(name)), ' ') += last;
      out_ += '\n';
    }
    if (count > most) out_ += fmt::format("  and {} more: --json shows all\n", count - most);
  }

  static std::string numbers(std::string_view self, std::string_view total, std::string_view samples) {
    return fmt::format("{:>8}{:>8}{:>9}", self, total, samples);
  }

  [[nodiscard]] std::string numbers(Share self, std::optional<Share> total = std::nullopt) const {
    return numbers(percent(self), total ? percent(*total) : "", std::to_string(self.samples));
  }

  void append_threads() {
    append_table({numbers("SELF", "", "SAMPLES"), "THREAD NAME", ""}, spots_.threads, kMostOtherRows,
                 [&](const Hotspots::Thread& row) {
                   return std::array{numbers(row.self), escape_for_terminal(row.name), std::string()};
                 });
  }

  void append_modules() {
    append_table({numbers("SELF", "TOTAL", "SAMPLES"), "MODULE", ""}, spots_.modules, kMostOtherRows,
                 [&](const Hotspots::Row& row) {
                   return std::array{numbers(row.self, row.total), module_name(row.index), std::string()};
                 });
  }

  void append_functions() {
    append_table({numbers("SELF", "TOTAL", "SAMPLES"), "MODULE", "FUNCTION"}, spots_.functions,
                 kMostFunctions, [&](const Hotspots::Row& row) {
                   return std::array{numbers(row.self, row.total),
                                     module_name(profile_.functions[row.index].module),
                                     function_name(row.index)};
                 });
  }

  void append_lines() {
    append_table({numbers("SELF", "", "SAMPLES"), "LINE", "FUNCTION"}, spots_.lines, kMostOtherRows,
                 [&](const Hotspots::Line& row) {
                   const std::string& path = profile_.files[row.frame.file];
                   const std::string file = escape_for_terminal(path.substr(path.rfind('/') + 1));
                   return std::array{numbers(row.self), fmt::format("{}:{}", file, row.frame.line),
                                     function_name(row.frame.function)};
                 });
  }

  [[nodiscard]] double least_percent_in_tree() const {
    for (const double least : {0.5, 1.0, 2.0, 3.0, 5.0, 10.0}) {
      const auto is_shown = [&](const Hotspots::Node& node) { return percent_of(node.total) >= least; };
      if (static_cast<size_t>(std::ranges::count_if(spots_.tree, is_shown)) <= kMostTreeLines) return least;
    }
    return 20;
  }

  // An only callee stands directly under its caller, so that deep stacks stay narrow.
  void append_tree() {
    struct Pending {
      uint32_t node;
      std::string own_indent;
      std::string indent;  // of its callees
    };
    const double least = least_percent_in_tree();
    out_ += fmt::format("\n{:>8}{:>8}  CALL TREE, down to {}%\n", "SELF", "TOTAL", least);
    for (std::vector<Pending> pending(1); !pending.empty();) {
      const Pending next = std::move(pending.back());
      pending.pop_back();
      const Hotspots::Node& node = spots_.tree[next.node];
      if (next.node != 0) {
        out_ += fmt::format("{:>8}{:>8}  {}{}\n", percent(node.self), percent(node.total), next.own_indent,
                            node.function ? function_name(*node.function) : std::string(kCutFrame));
      }
      const auto shown = static_cast<size_t>(std::ranges::count_if(
          node.callees, [&](uint32_t callee) { return percent_of(spots_.tree[callee].total) >= least; }));
      for (size_t index = shown; index-- > 0;) {
        Pending& callee = pending.emplace_back(Pending{node.callees[index], next.indent, next.indent});
        if (shown == 1) continue;
        callee.own_indent += index + 1 == shown ? "└─ " : "├─ ";
        callee.indent += index + 1 == shown ? "   " : "│  ";
      }
    }
  }

  std::string& out_;
  const analysis::StackProfile& profile_;
  Hotspots spots_;
};

}  // namespace

void append_profile_text(std::string& out, const analysis::StackProfile& profile) {
  ProfileText(out, profile).append();
}

}  // namespace weft::outputs
