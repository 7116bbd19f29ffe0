// Which processes a recording takes on, and what it says of those that it cannot. The lock of the modules
// guards it.
#pragma once

#include "process/roster.h"
#include "recording/recording_context.h"

namespace weft::recording {

class Admission {
 public:
  explicit Admission(RecordingContext& context)
      : context_(context), options_(context.options), roster_(options_.selection) {}

  // None, if all processes are wanted or all are still to come.
  Result<std::vector<int32_t>> find_first();
  // For several processes: refuses a probe that none has a place for. Puts one first that has.
  Result<void> check_probes(std::vector<int32_t>& pids);
  // From a symbol server, while no thread can be waiting for weft.
  void fetch_debug_files(std::span<const int32_t> pids);
  // Those that were forked while the first ones were being reached.
  std::vector<int32_t> find_missed();
  std::vector<int32_t> find_newcomers();
  // Once they have been taken on.
  void announce_newcomers();
  [[nodiscard]] std::optional<uint64_t> next_look_ns() const { return roster_.next_look_ns(); }
  [[nodiscard]] std::vector<int32_t> members() const { return roster_.members(); }

  void note_inherited(int32_t pid) { roster_.note(pid); }
  // It has executed a program that was not asked for.
  [[nodiscard]] bool is_stranger(int32_t pid) const {
    return options_.selection.is_only_by_name() && !options_.selection.matches(pid);
  }
  // Whether the recording can go on without the process that failed so.
  [[nodiscard]] bool can_do_without(const Error& failure) const;
  void note_refusal(int32_t pid, Error cause);
  [[nodiscard]] const std::optional<Error>& first_refusal() const { return first_refusal_; }
  // Tells the user of the refusals so far, and of later ones at once.
  void start_telling();

 private:
  static constexpr size_t kMostAnnounced = 5;

  void note_container(int32_t pid);
  void note_earlier_children(std::span<const int32_t> pids);

  RecordingContext& context_;
  const Options& options_;
  process::Roster roster_;
  std::optional<Error> first_refusal_;
  std::optional<std::vector<Error>> untold_{std::in_place};
  size_t refusals_ = 0;
  std::vector<int32_t> found_late_;
  size_t announced_ = 0;
};

}  // namespace weft::recording
