#include "outputs/doubts.h"

#include <fmt/format.h>

#include <vector>

#include "error/catalogue.h"
#include "outputs/escape.h"

namespace weft::outputs {

std::string exactness_keys(std::span<const Error> doubts) {
  if (doubts.empty()) return R"("exact":true)";
  std::vector<std::string> objects;
  for (const Error& doubt : doubts) {
    objects.push_back(fmt::format(R"({{"reason":{},"message":{}}})", json_string(doubt.name),
                                  json_string(message_of(doubt))));
  }
  return fmt::format(R"("exact":false,"doubts":[{}])", fmt::join(objects, ","));
}

std::string doubt_text(const Error& doubt) { return "not exact: " + message_of(doubt); }

}  // namespace weft::outputs
