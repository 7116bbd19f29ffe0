// Which categories are on: the kernel's, and the static ones, which are the providers of USDT sites.
#pragma once

#include <set>

#include "kernel/event_source.h"
#include "recording/control/live_probes.h"

namespace weft::recording {

class Mask {
 public:
  struct Setting {
    kernel::Categories kernel;
    std::set<std::string> statics;
  };

  Mask(const ControlledRecording& recording, LiveProbes& probes);

  [[nodiscard]] Setting setting() const;
  // `list` has names between commas: all that are to be on, or changes such as +net and -sched.
  Result<void> change(std::string_view list, std::vector<Error>& notices);
  // After a pause has begun or ended.
  Result<void> update_kernel();

 private:
  [[nodiscard]] std::vector<kernel::CategorySource*> category_sources() const;
  [[nodiscard]] std::multimap<std::string, uint32_t> static_probes() const;
  [[nodiscard]] Setting available() const;
  [[nodiscard]] Result<Setting> setting_after(std::string_view list, std::vector<Error>& notices) const;
  Result<void> provide_kernel(kernel::Categories wanted);
  Result<void> switch_on(const std::set<std::string>& categories);

  const ControlledRecording& recording_;
  RecordingContext& context_;
  LiveProbes& probes_;
  kernel::Categories kernel_;
  // The probes of the categories that were switched off, which come back with them.
  std::multimap<std::string, std::string> resting_;
};

}  // namespace weft::recording
