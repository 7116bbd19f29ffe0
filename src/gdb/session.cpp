#include "gdb/session.h"

#include <fmt/format.h>

#include <csignal>

#include "gdb/signal_numbers.h"

namespace weft::gdb {

Session::Session(Listener::Streams streams, Inferior& inferior, Tracing& tracing, Notify notify,
                 bool can_reconnect)
    : connection_(std::move(streams)),
      inferior_(inferior),
      tracing_(tracing),
      notify_(std::move(notify)),
      can_reconnect_(can_reconnect),
      files_(inferior.pid()) {}

Result<void> Session::on_readable() {
  using Kind = Connection::Message::Kind;
  connection_.receive();
  while (const std::optional<Connection::Message> message = connection_.take_message()) {
    if (message->kind == Kind::packet) {
      WEFT_TRY(on_packet(message->text));
    } else if (message->kind == Kind::garbled) {
      connection_.send(error_reply(error("gdb.malformed_packet")));
    } else if (message->kind == Kind::too_long) {
      connection_.send(error_reply(error("gdb.packet_too_long", {{"limit", kMaxPacketSize}})));
    } else if (state_ == State::running || state_ == State::halted) {
      // One that crosses a stop on the way counts for the next run, since GDB may not show that stop.
      inferior_.interrupt();
    }
  }
  return {};
}

// The inferior is left alone by whatever connects and sends no packet.
Result<void> Session::on_packet(std::string_view packet) {
  if (state_ == State::fresh) {
    stop_ = WEFT_TRY(inferior_.connect());
    thread_ = stop_.tid;
    state_ = State::halted;
  }
  const Reply reply = answer(packet);
  if (!reply) {
    const bool is_gone = reply.error().name == "target.ended";
    connection_.send(error_reply(is_gone ? error("gdb.target_gone") : reply.error()));
  } else if (*reply) {
    connection_.send(**reply);
  }
  if (packet == "QStartNoAckMode") connection_.stop_acknowledging();
  return {};
}

void Session::on_stop(const Stop& stop) {
  const bool is_end = stop.kind == Stop::Kind::exited || stop.kind == Stop::Kind::killed;
  if (state_ != State::running) {
    if (is_end) unreported_end_ = stop;
    return;
  }
  stop_ = stop;
  thread_ = stop.tid;
  state_ = is_end ? State::over : State::halted;
  connection_.send(stop_reply());
}

std::string Session::stop_reply() const {
  const std::string process = names_processes_ ? fmt::format(";process:{:x}", inferior_.pid()) : "";
  if (stop_.kind == Stop::Kind::exited) return fmt::format("W{:02x}{}", stop_.code, process);
  if (stop_.kind == Stop::Kind::killed) return fmt::format("X{:02x}{}", to_gdb_signal(stop_.code), process);
  std::string reason;
  if (stop_.kind == Stop::Kind::breakpoint && tells_breakpoints_) reason = "swbreak:;";
  if (stop_.kind == Stop::Kind::executed && tells_execs_)
    reason = fmt::format("exec:{};", to_hex(executable()));
  const int signal = stop_.kind == Stop::Kind::signal ? stop_.code : SIGTRAP;
  return fmt::format("T{:02x}{}thread:{};", to_gdb_signal(signal), reason, thread_id(stop_.tid));
}

bool Session::let_go() {
  if (state_ == State::fresh) return tracing_.is_running();
  if (std::exchange(state_, State::over) == State::over) return goes_on_tracing_;
  if (!can_reconnect_) tracing_.stop();
  goes_on_tracing_ = tracing_.disconnect();
  inferior_.disconnect(goes_on_tracing_);
  return goes_on_tracing_;
}

Session::Reply Session::answer(std::string_view packet) {
  if (state_ == State::running) return error("gdb.is_running");
  if (state_ == State::over && packet != "?" && !packet.starts_with("qT")) return error("gdb.target_gone");
  if (std::optional<std::string> reply = tracing_.handle(packet)) return reply;
  if (packet.empty()) return "";
  if (std::string_view("qQv").find(packet.front()) == std::string_view::npos) {
    PacketReader reader(packet.substr(1));
    return answer_letter(packet.front(), reader);
  }
  PacketReader reader(packet);
  return packet.front() == 'v' ? answer_long_name(reader) : answer_query(reader);
}

Session::Reply Session::answer_letter(char letter, PacketReader& packet) {
  switch (letter) {
    case '?':
      return stop_reply();
    case 'c':
    case 'C':
    case 's':
    case 'S':
      return resume_chosen_thread(letter, packet);
    case 'D':
      if (packet.skip(";")) packet.number();
      WEFT_TRY(packet.finish());
      has_detached_ = !let_go();
      return "OK";
    case 'k':
      WEFT_TRY(packet.finish());
      WEFT_TRY(kill());
      return std::nullopt;
    case 'H':
      return choose_thread(packet);
    case 'T': {
      const int32_t tid = read_thread_id(packet);
      WEFT_TRY(packet.finish());
      WEFT_TRY(check_thread(tid));
      return "OK";
    }
    case 'g':
      WEFT_TRY(packet.finish());
      return WEFT_TRY(inferior_.read_registers(thread_)).first_to_reply(register_count_);
    case 'p':
      return read_register(packet);
    case 'G':
    case 'P':
      return write_registers(packet, letter == 'G');
    case 'm':
      return read_memory(packet);
    case 'M':
    case 'X':
      return write_memory(packet, letter == 'X');
    case 'Z':
    case 'z':
      return set_breakpoint(packet, letter == 'Z');
    default:
      return "";
  }
}

Session::Reply Session::answer_long_name(PacketReader& packet) {
  if (packet.skip("vCont?")) return "vCont;c;C;s;S";
  if (packet.skip("vCont")) return resume_as_listed(packet);
  if (packet.skip("vFile:")) return inferior_.pid() != 0 ? WEFT_TRY(files_.handle(packet)) : "";
  if (!packet.skip("vKill;")) return "";
  packet.number();
  WEFT_TRY(packet.finish());
  return kill();
}

Session::Reply Session::announce_refusal(const Result<void>& outcome) {
  if (outcome) return "OK";
  if (outcome.error().name != "target.ended") notify_(outcome.error());
  return outcome.error();
}

Session::Reply Session::kill() {
  WEFT_TRY(announce_refusal(inferior_.kill()));
  stop_ = {Stop::Kind::killed, 0, SIGKILL};
  state_ = State::over;
  return "OK";
}

Session::Reply Session::resume(const std::vector<ThreadAction>& actions) {
  if (!unreported_end_) WEFT_TRY(inferior_.resume(actions));
  state_ = State::running;
  if (unreported_end_) on_stop(*unreported_end_);
  return std::nullopt;
}

Session::Reply Session::resume_as_listed(PacketReader& packet) {
  std::vector<ThreadAction> actions;
  do {
    packet.expect(";");
    ThreadAction& action = actions.emplace_back();
    action.step = packet.rest().starts_with('s') || packet.rest().starts_with('S');
    if (packet.skip("S") || packet.skip("C")) {
      action.signal = to_linux_signal(packet.number());
    } else {
      packet.expect(action.step ? "s" : "c");
    }
    if (packet.skip(":")) action.tid = read_thread_id(packet);
  } while (!packet.at_end() && !packet.failed());
  WEFT_TRY(packet.finish());
  return resume(actions);
}

Session::Reply Session::resume_chosen_thread(char letter, PacketReader& packet) {
  const int signal = letter == 'C' || letter == 'S' ? to_linux_signal(packet.number()) : 0;
  WEFT_TRY(packet.finish());
  const bool step = letter == 's' || letter == 'S';
  if (thread_to_resume_ != 0) return resume({{thread_to_resume_, step, signal}});
  return resume({{thread_, step, signal}, {}});
}

Session::Reply Session::choose_thread(PacketReader& packet) {
  const bool is_for_resuming = packet.skip("c");
  if (!is_for_resuming) packet.expect("g");
  const int32_t tid = read_thread_id(packet);
  WEFT_TRY(packet.finish());
  if (is_for_resuming) {
    thread_to_resume_ = tid;
  } else {
    thread_ = tid != 0 ? tid : stop_.tid;
  }
  return "OK";
}

Session::Reply Session::read_register(PacketReader& packet) {
  const uint64_t number = packet.number();
  WEFT_TRY(packet.finish());
  if (number >= kRegisterCount) return error("gdb.malformed_packet");
  return WEFT_TRY(inferior_.read_registers(thread_)).to_reply(number);
}

Session::Reply Session::write_registers(PacketReader& packet, bool all) {
  const uint64_t first = all ? 0 : packet.number();
  if (!all) packet.expect("=");
  if (first >= kRegisterCount) return error("gdb.malformed_packet");
  RegisterFile registers = WEFT_TRY(inferior_.read_registers(thread_));
  const size_t end = all ? register_count_ : first + 1;
  for (size_t number = first; number < end; number++)
    registers.set(number, packet.hex_bytes(register_size(number)));
  WEFT_TRY(packet.finish());
  WEFT_TRY(inferior_.write_registers(thread_, registers));
  return "OK";
}

Session::Reply Session::read_memory(PacketReader& packet) {
  const RuntimeAddress address(packet.number());
  packet.expect(",");
  const uint64_t size = std::min<uint64_t>(packet.number(), kMaxPacketSize / 2);
  WEFT_TRY(packet.finish());
  const Result<Bytes> bytes = inferior_.read_memory(address, size);
  return bytes && !bytes->empty() ? to_hex(*bytes) : std::string(kPlainErrorReply);
}

Session::Reply Session::write_memory(PacketReader& packet, bool is_binary) {
  const RuntimeAddress address(packet.number());
  packet.expect(",");
  const uint64_t size = packet.number();
  packet.expect(":");
  Bytes bytes;
  append(bytes, is_binary ? as_bytes(packet.take_rest()) : ByteView(packet.hex_bytes(size)));
  WEFT_TRY(packet.finish());
  if (bytes.size() != size) return error("gdb.malformed_packet");
  // GDB finds out with an empty write whether it may send binary data.
  if (bytes.empty()) return "OK";
  return announce_refusal(inferior_.write_memory(address, bytes));
}

Session::Reply Session::set_breakpoint(PacketReader& packet, bool inserted) {
  const bool is_software = packet.number() == 0;
  packet.expect(",");
  const RuntimeAddress address(packet.number());
  packet.expect(",");
  packet.number();
  WEFT_TRY(packet.finish());
  if (!is_software) return announce_refusal(error("gdb.no_hardware_points"));
  return announce_refusal(inferior_.set_breakpoint(address, inserted));
}

}  // namespace weft::gdb
