#pragma once

#include <mutex>
#include <utility>
#include <vector>

namespace weft::recording {

// Passes messages from one thread to another. Neither waits for the other's work.
template <typename Message>
class Mailbox {
 public:
  void post(Message message) {
    const std::scoped_lock lock(mutex_);
    messages_.push_back(std::move(message));
  }

  std::vector<Message> take_all() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(messages_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Message> messages_;
};

}  // namespace weft::recording
