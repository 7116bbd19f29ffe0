#include "error/file_owner.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace weft {
namespace {

constexpr auto kUnchangedId = static_cast<id_t>(-1);

std::optional<id_t> id_in_variable(const char* name) {
  const char* value = secure_getenv(name);
  const std::string_view text = value != nullptr ? value : "";
  id_t id = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), id);
  if (failure != std::errc() || end != text.data() + text.size() || id == kUnchangedId) return std::nullopt;
  return id;
}

}  // namespace

FileOwner owner_of_outputs() {
  const std::optional<id_t> user = geteuid() == 0 ? id_in_variable("SUDO_UID") : std::nullopt;
  if (!user) return {geteuid(), kUnchangedId};
  return {*user, id_in_variable("SUDO_GID").value_or(kUnchangedId)};
}

}  // namespace weft
