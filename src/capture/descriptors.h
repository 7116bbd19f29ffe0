// Knows which file each descriptor stands for, by following the calls that make and close them. What it has
// not seen made, it looks up in /proc, and trusts only for calls that begin after it has looked.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/open_files.h"
#include "syscalls/call.h"

namespace weft::capture {

struct CallOrigin {
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t entry_ns = 0;
  uint64_t time_ns = 0;
};

class Descriptors {
 public:
  // Whether `follow` must see the calls of this kind, whichever are wanted.
  static bool is_changed_by(const syscalls::Signature& signature);

  void look_up_process(int32_t pid);
  void on_fork(const CallOrigin& parent, int32_t child, bool shares_files, bool shares_directory);
  void on_thread_end(int32_t tid) { threads_.erase(tid); }
  // For when changes were lost.
  void forget_all() { threads_.clear(); }

  // Gives the call the names of its descriptors, and notes what it changes. The names last until the next
  // call.
  void follow(const CallOrigin& origin, syscalls::Call& call);
  // Of the call last given to `follow`: its path argument at `index`, made absolute if that can be done.
  std::string absolute_path(const syscalls::Call& call, size_t index);

 private:
  using File = std::shared_ptr<OpenFile>;
  struct Slot {
    File file;
    File previous;  // what a call that began before `since_ns` meant
    uint64_t since_ns = 0;
    bool closes_on_exec = false;
    bool is_looked_up = false;
  };
  using Table = std::unordered_map<int32_t, Slot>;
  // Threads and processes can share either. The working directory is the descriptor AT_FDCWD of its table.
  struct Thread {
    std::shared_ptr<Table> files = std::make_shared<Table>();
    std::shared_ptr<Table> directory = std::make_shared<Table>();

    [[nodiscard]] Table& table_of(int32_t number) const;
  };

  Thread& thread_of(const CallOrigin& origin);
  Slot look_up(int32_t tid, int32_t number);
  File file_at(int32_t number, bool may_look_up = true);
  syscalls::Content name_of(File file);
  void assign(int32_t number, File file, bool closes_on_exec = false);
  void close(int32_t number);
  void close_range(const syscalls::Call& call);
  void set_close_on_exec(int32_t number, bool closes);
  void on_exec();
  void on_fcntl(syscalls::Call& call);
  void on_pair(const syscalls::Call& call, size_t index, std::string_view kind);
  void on_new_descriptor(syscalls::Call& call, File file, bool closes_on_exec);
  void note_socket_address(const syscalls::Call& call);
  void note_changes(syscalls::Call& call);
  File file_made_by(const syscalls::Call& call);

  std::unordered_map<int32_t, Thread> threads_;
  ProcFiles proc_;
  uint64_t pairs_ = 0;
  // Of the call at hand.
  CallOrigin origin_;
  Thread* thread_ = nullptr;
  std::vector<File> named_;
};

}  // namespace weft::capture
