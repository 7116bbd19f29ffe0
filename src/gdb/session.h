// One GDB, from its first packet until it goes.
#pragma once

#include "gdb/connection.h"
#include "gdb/server.h"
#include "gdb/target_files.h"
#include "gdb/tracing.h"

namespace weft::gdb {

// Its methods are in two files: session.cpp (running, registers and memory) and session_queries.cpp.
class Session {
 public:
  // With `can_reconnect`, a trace may go on after GDB has gone.
  Session(Listener::Streams streams, Inferior& inferior, Tracing& tracing, Notify notify, bool can_reconnect);

  [[nodiscard]] int descriptor() const { return connection_.descriptor(); }
  // Fails if the inferior cannot be debugged at all.
  Result<void> on_readable();
  void on_stop(const Stop& stop);

  [[nodiscard]] bool has_begun() const { return state_ != State::fresh; }
  [[nodiscard]] bool is_closed() const { return connection_.is_closed(); }
  // GDB has said that it is done with the inferior, and has left no trace running.
  [[nodiscard]] bool has_detached() const { return has_detached_; }
  // Lets the inferior run on, unless that has been done. Says whether a trace goes on.
  bool let_go();

 private:
  enum class State : uint8_t { fresh, halted, running, over };
  // Nothing, if the reply is a Stop that is still to come.
  using Reply = Result<std::optional<std::string>>;

  Result<void> on_packet(std::string_view packet);
  Reply answer(std::string_view packet);
  Reply answer_letter(char letter, PacketReader& packet);
  Reply answer_long_name(PacketReader& packet);
  [[nodiscard]] std::string stop_reply() const;
  // For requests whose errors GDB does not print.
  Reply announce_refusal(const Result<void>& outcome);

  Reply resume(const std::vector<ThreadAction>& actions);
  Reply resume_as_listed(PacketReader& packet);
  Reply resume_chosen_thread(char letter, PacketReader& packet);
  Reply kill();
  Reply choose_thread(PacketReader& packet);
  Reply read_register(PacketReader& packet);
  Reply write_registers(PacketReader& packet, bool all);
  Reply read_memory(PacketReader& packet);
  Reply write_memory(PacketReader& packet, bool is_binary);
  Reply set_breakpoint(PacketReader& packet, bool inserted);

  Reply answer_query(PacketReader& packet);
  std::string agree_on_features(PacketReader& packet);
  Reply transfer(PacketReader& packet);
  Result<std::string> thread_list();
  Reply thread_ids();
  Result<void> check_thread(int32_t tid);
  Reply thread_local_address(PacketReader& packet);
  Reply set_signal_policy(PacketReader& packet, uint64_t& listed);
  [[nodiscard]] std::string executable() const;
  [[nodiscard]] std::string thread_id(int32_t tid) const;
  // 0 for any or all.
  static int32_t read_thread_id(PacketReader& packet);

  Connection connection_;
  Inferior& inferior_;
  Tracing& tracing_;
  Notify notify_;
  bool can_reconnect_;
  TargetFiles files_;
  State state_ = State::fresh;
  Stop stop_;
  std::optional<Stop> unreported_end_;
  std::string thread_list_;       // as it was when GDB read its first piece
  int32_t thread_ = 0;            // for registers
  int32_t thread_to_resume_ = 0;  // for `c` and `s`
  size_t register_count_ = kRegisterCount;
  uint64_t unreported_signals_ = 0;
  uint64_t program_signals_ = ~uint64_t{0};
  bool names_processes_ = false;
  bool tells_breakpoints_ = false;
  bool tells_execs_ = false;
  bool has_detached_ = false;
  bool goes_on_tracing_ = false;
};

}  // namespace weft::gdb
