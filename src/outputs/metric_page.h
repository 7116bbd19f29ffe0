// Prometheus's text format.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace weft::outputs {

class MetricLabels {
 public:
  // Any text can be a name: it is made into one that Prometheus allows, and that is not taken.
  [[nodiscard]] MetricLabels with(std::string_view name, std::string_view value) const;
  [[nodiscard]] MetricLabels with_reserved(std::string_view name, std::string_view value) const;
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  // Prometheus gives a meaning of its own to these.
  std::vector<std::string> taken_ = {"le", "quantile", "job", "instance"};
  std::string text_;
};

// Keeps the samples of each family together, as the format demands.
class MetricPage {
 public:
  // The end of the name says the family's type. A histogram's buckets come before its _sum and its _count.
  void add(const std::string& name, std::string_view help, const MetricLabels& labels,
           std::string_view value);
  [[nodiscard]] std::string text() const;

 private:
  std::map<std::string, std::string> families_;
};

}  // namespace weft::outputs
