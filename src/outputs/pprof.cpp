#include <fmt/format.h>
#include <protozero/pbf_writer.hpp>
#include <zlib.h>

#include <algorithm>

#include "outputs/escape.h"
#include "outputs/profile_formats.h"

namespace weft::outputs {
namespace {

// The field numbers are those of profile.proto. Its ids count from 1.
class PprofEncoder {
 public:
  explicit PprofEncoder(const RecordedStacks& recorded) : recorded_(recorded), profile_(recorded.profile) {
    text("");
  }

  std::string encode() {
    for (const Profile::Measure& measure : profile_.measures) add_measure(kSampleType, measure);
    if (profile_.sampled_measure) {
      add_measure(kPeriodType, profile_.measures[*profile_.sampled_measure]);
      writer_.add_uint64(kPeriod, profile_.mean_period);
    }
    for (const Profile::Stack& stack : profile_.stacks) add_sample(stack);
    add_mappings();
    for (size_t index = 0; index < profile_.locations.size(); index++) add_location(index);
    add_cut_location();
    for (const auto& [key, id] : function_ids_)
      add_function(id, profile_.functions[key.first].name, profile_.files[key.second]);
    add_function(function_ids_.size() + 1, kCutFrame, "");
    writer_.add_uint64(kTime, recorded_.run().start_unix_ns + recorded_.run().from_ns);
    writer_.add_uint64(kDuration, recorded_.duration_ns());
    writer_.add_uint64(kComment, text(fmt::format("{}", fmt::join(recorded_.run().command, " "))));
    writer_.add_uint64(kDefaultSampleType, text(profile_.measures[default_measure()].name));
    for (const std::string& entry : texts_) writer_.add_string(kStringTable, entry);
    return std::move(message_);
  }

 private:
  using Profile = analysis::StackProfile;
  using Message = protozero::pbf_writer;

  enum Field : uint8_t {
    kSampleType = 1,
    kSample = 2,
    kMapping = 3,
    kLocation = 4,
    kFunction = 5,
    kStringTable = 6,
    kTime = 9,
    kDuration = 10,
    kPeriodType = 11,
    kPeriod = 12,
    kComment = 13,
    kDefaultSampleType = 14,
  };

  uint64_t text(std::string_view content) {
    const auto [entry, is_new] = text_ids_.try_emplace(std::string(content), texts_.size());
    if (is_new) texts_.push_back(escape_for_terminal(content));
    return entry->second;
  }

  // Time reads better than a count of samples, and its measure comes next.
  [[nodiscard]] size_t default_measure() const {
    return std::min(profile_.main_measure + (profile_.period_ns != 0 ? 1 : 0), profile_.measures.size() - 1);
  }

  [[nodiscard]] uint64_t cut_location_id() const { return profile_.locations.size() + 1; }

  void add_measure(Field field, const Profile::Measure& measure) {
    Message type(writer_, field);
    type.add_uint64(1, text(measure.name));
    type.add_uint64(2, text(measure.unit == Profile::Unit::nanoseconds ? "nanoseconds" : "count"));
  }

  void add_sample(const Profile::Stack& stack) {
    std::vector<uint64_t> ids(stack.locations.begin(), stack.locations.end());
    for (uint64_t& id : ids) id++;
    if (stack.is_cut) ids.push_back(cut_location_id());
    Message sample(writer_, kSample);
    sample.add_packed_uint64(1, ids.begin(), ids.end());
    sample.add_packed_int64(2, stack.values.begin(), stack.values.end());
    for (const auto& [name, value] : stack.labels) {
      Message label(sample, 3);
      label.add_uint64(1, text(name));
      label.add_uint64(2, text(value));
    }
  }

  // pprof takes the first for the program. That is the busiest file that is no library.
  void add_mappings() {
    std::vector<std::pair<bool, size_t>> ranks;
    ranks.reserve(profile_.modules.size());
    for (const Profile::Module& it : profile_.modules)
      ranks.emplace_back(
          it.path.starts_with('/') && !it.name.ends_with(".so") && it.name.find(".so.") == std::string::npos,
          0);
    for (const Profile::Stack& stack : profile_.stacks) {
      for (const uint32_t location : stack.locations) ranks[profile_.locations[location].module].second++;
    }
    const auto program = static_cast<size_t>(std::ranges::max_element(ranks) - ranks.begin());
    for (size_t step = 0; step < ranks.size(); step++) add_mapping((program + step) % ranks.size());
  }

  // A mapping of all memory tells pprof that the addresses are the file's own.
  void add_mapping(size_t index) {
    const Profile::Module& module = profile_.modules[index];
    Message mapping(writer_, kMapping);
    mapping.add_uint64(1, index + 1);
    mapping.add_uint64(3, UINT64_MAX);
    mapping.add_uint64(5, text(module.path.empty() ? module.name : module.path));
    mapping.add_uint64(6, text(module.build_id));
    // It has functions, files, lines and inlined frames, so pprof need not look for them.
    for (const uint32_t flag : {7U, 8U, 9U, 10U}) mapping.add_bool(flag, true);
  }

  void add_location(size_t index) {
    const Profile::Location& place = profile_.locations[index];
    Message location(writer_, kLocation);
    location.add_uint64(1, index + 1);
    location.add_uint64(2, uint64_t{place.module} + 1);
    location.add_uint64(3, place.address.value);
    for (const Profile::Frame& frame : place.frames) {
      Message line(location, 4);
      line.add_uint64(
          1, function_ids_.try_emplace({frame.function, frame.file}, function_ids_.size() + 1).first->second);
      line.add_uint64(2, frame.line);
    }
  }

  void add_cut_location() {
    Message location(writer_, kLocation);
    location.add_uint64(1, cut_location_id());
    Message(location, 4).add_uint64(1, function_ids_.size() + 1);
  }

  void add_function(uint64_t id, std::string_view name, std::string_view file) {
    Message function(writer_, kFunction);
    function.add_uint64(1, id);
    function.add_uint64(2, text(name));
    function.add_uint64(4, text(file));
  }

  const RecordedStacks& recorded_;
  const Profile& profile_;
  std::string message_;
  Message writer_{message_};
  std::vector<std::string> texts_;
  std::unordered_map<std::string, uint64_t> text_ids_;
  // In pprof a function has one file.
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> function_ids_;
};

std::optional<std::string> gzipped(std::string content) {
  constexpr int kWindowWithGzipHeader = MAX_WBITS + 16;
  z_stream stream{};
  if (content.size() > INT32_MAX ||
      deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWindowWithGzipHeader, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return std::nullopt;
  }
  std::string packed(deflateBound(&stream, content.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = static_cast<uInt>(content.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const int outcome = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (outcome != Z_STREAM_END) return std::nullopt;
  return packed;
}

}  // namespace

std::optional<std::string> pprof_profile(const RecordedStacks& recorded) {
  return gzipped(PprofEncoder(recorded).encode());
}

}  // namespace weft::outputs
