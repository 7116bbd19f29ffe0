// Gives each thread that has events in a trace its name.
#pragma once

#include <functional>
#include <map>

#include "trace/items.h"

namespace weft::recording {

class ThreadNames {
 public:
  // Gives the last name of a thread that has ended, or an empty one.
  using AskKernel = std::function<std::string(int32_t tid)>;

  void fall_back_on(AskKernel ask) { ask_kernel_ = std::move(ask); }
  void note_last(trace::ThreadName last);
  // Empty if nobody knows it.
  [[nodiscard]] std::string name_of(int32_t pid, int32_t tid) const;

 private:
  AskKernel ask_kernel_;
  std::map<std::pair<int32_t, int32_t>, std::string> last_names_;
};

// Puts a ThreadName before a thread's first events, and another if the thread ends with a different name.
class NamingSink final : public trace::Sink {
 public:
  NamingSink(const ThreadNames& names, trace::Sink& next) : names_(names), next_(next) {}

  Result<void> accept(const trace::Item& item) override;
  Result<void> finish() override { return next_.finish(); }

  Result<void> update(int32_t pid, int32_t tid);
  Result<void> update_all();

 private:
  const ThreadNames& names_;
  trace::Sink& next_;
  std::map<std::pair<int32_t, int32_t>, std::string> given_;
};

}  // namespace weft::recording
