#include <fmt/format.h>
#include <sys/gmon_out.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "outputs/escape.h"
#include "outputs/profile_formats.h"

namespace weft::outputs {
namespace {

// gprof's finest.
constexpr uint64_t kBinBytes = 2;
// A longer stretch of empty bins takes more room than another record's header.
constexpr uint64_t kLongestBinGap = 64;
// gprof adds up a bin's records in an int.
constexpr double kFullestBin = 2e9;
// The counts of a damaged trace must not fill the disk.
constexpr uint64_t kMostCallsOfArc = uint64_t{1} << 48;

struct BinScale {
  std::string_view dimension;
  uint32_t bins_per_unit = 1;  // of the dimension
  double values_per_bin = 1;
};

class GmonWriter {
 public:
  using Profile = analysis::StackProfile;

  explicit GmonWriter(const Profile& profile) : profile_(profile) {}

  void add_value(const Profile::Location& place, int64_t value) {
    if (value <= 0 || !note(place)) return;
    uint64_t bin = round_down(place.address.value, kBinBytes);
    // gprof gives a bin that two functions share to the second.
    if (bin + 1 == place.code.end.value && bin > place.code.begin.value) bin -= kBinBytes;
    bins_[bin] += static_cast<double>(value);
  }

  // gprof knows one file at a time, so a call from another module comes from address 0.
  void add_arc(const Profile::Location& caller, const Profile::Location& callee, uint64_t count) {
    if (!note(callee)) return;
    const bool is_local = caller.module == callee.module && note(caller);
    arcs_[{is_local ? caller.address.value : 0, callee.address.value}] += count;
  }

  [[nodiscard]] bool is_empty() const { return bins_.empty() && arcs_.empty(); }

  std::string content() {
    out_ = GMON_MAGIC;
    put(uint32_t{GMON_VERSION});
    out_.append(sizeof gmon_hdr::spare, '\0');
    const BinScale scale = choose_scale();
    for (auto first = bins_.begin(); first != bins_.end();) {
      std::vector<uint64_t> counts;
      auto bin = first;
      for (; bin != bins_.end() && bin->first - first->first <= counts.size() * kBinBytes + kLongestBinGap;
           ++bin) {
        counts.resize((bin->first - first->first) / kBinBytes);
        counts.push_back(
            static_cast<uint64_t>(std::min(std::round(bin->second / scale.values_per_bin), kFullestBin)));
      }
      put_histogram(std::exchange(first, bin)->first, std::move(counts), scale);
    }
    for (const auto& [ends, count] : arcs_)
      put_arc(ends.first, ends.second, std::min(count, kMostCallsOfArc));
    return std::move(out_);
  }

  // As nm prints them. gprof ends a function at the next, so the last needs one after it.
  [[nodiscard]] std::string symbols() const {
    std::string lines;
    for (const auto& [address, name] : functions_) {
      std::string word = escape_for_terminal(name);
      std::ranges::replace(word, ' ', '_');
      lines += fmt::format("{:016x} T {}\n", address, word);
    }
    return lines + fmt::format("{:016x} T _end_of_code\n", end_ + kBinBytes);
  }

 private:
  // Returns whether the place has an address in its file.
  bool note(const Profile::Location& place) {
    if (place.address.value == 0 && place.code.size() == 0) return false;
    const FileAddress start = place.code.size() != 0 ? place.code.begin : place.address;
    functions_[start.value] = profile_.functions[place.frames.back().function].name;
    end_ = std::max({end_, place.code.end.value, place.address.value});
    return true;
  }

  [[nodiscard]] BinScale choose_scale() const {
    constexpr double kSecondNs = 1e9;
    const double rate = profile_.period_ns != 0 ? kSecondNs / static_cast<double>(profile_.period_ns) : 0;
    if (rate >= 1 && std::abs(rate / std::round(rate) - 1) < 1e-4)
      return {"seconds", static_cast<uint32_t>(std::lround(rate))};
    double fullest = 0;
    for (const auto& [bin, value] : bins_) fullest = std::max(fullest, value);
    if (rate == 0 && profile_.measures[profile_.main_measure].unit == Profile::Unit::count) {
      if (fullest <= kFullestBin) return {"counts"};
      return {"M counts", 1, 1e6};
    }
    const double ns_per_value = std::max(static_cast<double>(profile_.period_ns), 1.0);
    BinScale scale{"seconds", 1'000'000, 1000 / ns_per_value};
    for (; fullest / scale.values_per_bin > kFullestBin && scale.bins_per_unit > 1; scale.bins_per_unit /= 10)
      scale.values_per_bin *= 10;
    return scale;
  }

  template <typename T>
  void put(T value) {
    out_ += as_text(bytes_of(value));
  }

  // A bin has 16 bits, and gprof adds up records that have the same range.
  void put_histogram(uint64_t low, std::vector<uint64_t> counts, const BinScale& scale) {
    do {
      put(uint8_t{GMON_TAG_TIME_HIST});
      put(low);
      put(uint64_t{low + counts.size() * kBinBytes});
      put(static_cast<uint32_t>(counts.size()));
      put(scale.bins_per_unit);
      out_.append(scale.dimension).append(sizeof gmon_hist_hdr::dimen - scale.dimension.size(), '\0');
      put(scale.dimension.front());
      for (uint64_t& count : counts) {
        const auto part = static_cast<uint16_t>(std::min<uint64_t>(count, UINT16_MAX));
        put(part);
        count -= part;
      }
    } while (std::ranges::max(counts) != 0);
  }

  void put_arc(uint64_t caller, uint64_t callee, uint64_t count) {
    while (count != 0) {
      const auto part = static_cast<uint32_t>(std::min<uint64_t>(count, UINT32_MAX));
      put(uint8_t{GMON_TAG_CG_ARC});
      put(caller);
      put(callee);
      put(part);
      count -= part;
    }
  }

  const Profile& profile_;
  std::map<uint64_t, double> bins_;
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> arcs_;
  std::map<uint64_t, std::string> functions_;
  uint64_t end_ = 0;
  std::string out_;
};

std::string unused_file_stem(std::string_view module, std::set<std::string>& used) {
  constexpr size_t kLongestStem = 200;
  std::string stem;
  for (const char letter : module.substr(0, kLongestStem)) {
    if (letter != '[' && letter != ']') stem += letter == '/' || (letter >= 0 && letter < ' ') ? '_' : letter;
  }
  if (stem.empty() || stem.starts_with('.')) stem.insert(0, "_");
  std::string name = stem;
  for (int copy = 2; !used.insert(name).second; copy++) name = fmt::format("{}-{}", stem, copy);
  return name;
}

}  // namespace

std::vector<GmonFile> gmon_files(const analysis::StackProfile& profile) {
  std::vector<GmonWriter> writers(profile.modules.size(), GmonWriter(profile));
  for (const auto& stack : profile.stacks) {
    const auto& place = profile.locations[stack.locations.front()];
    writers[place.module].add_value(place, stack.values[profile.main_measure]);
  }
  for (const auto& arc : profile.arcs) {
    const auto& callee = profile.locations[arc.callee];
    writers[callee.module].add_arc(profile.locations[arc.caller], callee, arc.count);
  }
  std::vector<GmonFile> files;
  std::set<std::string> stems;
  for (size_t module = 0; module < writers.size(); module++) {
    if (writers[module].is_empty()) continue;
    const std::string stem = unused_file_stem(profile.modules[module].name, stems);
    files.push_back({stem + ".gmon", writers[module].content()});
    if (!profile.modules[module].path.starts_with('/'))
      files.push_back({stem + ".syms", writers[module].symbols()});
  }
  return files;
}

}  // namespace weft::outputs
