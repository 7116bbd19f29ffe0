#include "commands/recording_file.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>

#include "base/private_file.h"
#include "recording/flight/marks.h"
#include "trace/file.h"

namespace weft::cli {
namespace {

// A flight recorder defines its marks before any event, so the reading ends at the first.
class FlightMarkSearch final : public trace::Sink {
 public:
  Result<void> accept(const trace::Item& item) override {
    const auto* schema = std::get_if<trace::Schema>(&item);
    has_found |= schema != nullptr && recording::flight::is_flight_mark(*schema);
    has_answer = has_found || std::holds_alternative<trace::Events>(item);
    return has_answer ? error("output.closed") : Result<void>();
  }
  Result<void> finish() override { return {}; }

  bool has_found = false;
  bool has_answer = false;
};

// One that cannot be read is kept too.
bool may_be_flight_recording(const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return false;
  FlightMarkSearch search;
  const Result<trace::Replay> replay = trace::replay_trace_file(path, search);
  if (replay || search.has_answer) return search.has_found;
  return replay.error().name != "trace.not_a_trace";
}

std::string next_numbered_name(const std::filesystem::path& old) {
  const std::string prefix = old.filename().string() + ".";
  uint64_t highest = 0;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(old.has_parent_path() ? old.parent_path() : ".", failure),
       end;
       !failure && entry != end; entry.increment(failure)) {
    const std::string name = entry->path().filename();
    uint32_t number = 0;
    if (name.starts_with(prefix))
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    highest = std::max<uint64_t>(highest, number);
  }
  // A folder that cannot be listed shows no numbers.
  std::string name;
  do {
    name = old.string() + "." + std::to_string(++highest);
  } while (std::filesystem::exists(name, failure));
  return name;
}

Result<void> move_aside(const std::string& path, const std::string& new_path) {
  if (rename(path.c_str(), new_path.c_str()) == 0 || errno == ENOENT) return {};
  const Errno cause{errno};
  return error("file.cannot_keep", {{"path", path}, {"new_path", new_path}, {"errno", cause}});
}

}  // namespace

Result<Descriptor> RecordingFile::open(const std::string& path) {
  const OutputPlace place = WEFT_TRY(OutputPlace::find(path));
  if (place.kind != OutputPlace::Kind::file) return open_private_file(path);
  place_ = place.path;
  return waiting_.emplace(WEFT_TRY(ReplacementFile::create(place_))).duplicate();
}

Result<void> RecordingFile::take_its_place() {
  if (!waiting_) return {};
  const std::string old = place_ + ".old";
  if (may_be_flight_recording(old)) WEFT_TRY(move_aside(old, next_numbered_name(old)));
  WEFT_TRY(move_aside(place_, old));
  WEFT_TRY(waiting_->commit());
  waiting_.reset();
  return {};
}

}  // namespace weft::cli
