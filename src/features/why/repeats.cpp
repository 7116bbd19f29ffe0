#include "features/why/repeats.h"

#include "error/catalogue.h"
#include "syscalls/constants.h"

namespace weft::why {
namespace {

// Of one kind. Further folders are counted together.
constexpr size_t kFoldersPerAlike = 3;

std::string folder_in(const Error& cause) {
  for (const ErrorField& field : cause.fields) {
    const auto* text = std::get_if<std::string>(&field.value);
    if (text != nullptr && text->find('/') != std::string::npos) return text->substr(0, text->rfind('/') + 1);
  }
  return "";
}

}  // namespace

bool Repeats::is_news(const syscalls::FailedCall& failed, size_t most_alike) {
  if (failed.causes.empty()) return true;
  const Error& cause = failed.causes.front();
  auto& by_folder = groups_[{std::string(failed.call.name()), failed.error_number, cause.name}];
  std::string folder = folder_in(cause);
  const bool has_room = by_folder.contains(folder) || by_folder.size() / kFoldersPerAlike < most_alike;
  Group& group = by_folder[has_room ? folder : "..."];
  const std::string message = message_of(cause);
  if (group.first_cause.empty()) group.first_cause = message;
  const bool is_other = !group.explained.contains(message);
  if (is_other && has_room && group.explained.size() < most_alike)
    return group.explained.insert(message).second;
  group.repeats++;
  group.has_others |= message != group.first_cause;
  return false;
}

trace::Table Repeats::table() const {
  using enum trace::ColumnType;
  using trace::Role;
  trace::Table table{.columns = {{"", count, Role::sum, "MORE"},
                                 {"", plain, Role::key, "CALL"},
                                 {"", plain, Role::key, "ERROR"},
                                 {"", plain, Role::key, "CAUSE"}}};
  for (const auto& [kind, by_folder] : groups_) {
    for (const auto& [folder, group] : by_folder) {
      if (group.repeats == 0) continue;
      table.rows.push_back(
          {{group.repeats, std::get<0>(kind), std::string(syscalls::errno_name(std::get<1>(kind))),
            (group.has_others ? "such as: " : "") + group.first_cause}});
    }
  }
  table.sort_by(0);
  return table;
}

}  // namespace weft::why
