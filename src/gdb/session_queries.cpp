// The packets that start with q or Q, other than those of tracing.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "gdb/session.h"
#include "gdb/signal_numbers.h"
#include "process/proc_files.h"

namespace weft::gdb {
namespace {

// A name is cut to 15 bytes, also in the middle of a character, and GDB drops a list that is not UTF-8.
std::string as_xml_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text)
    escaped += fmt::format("&#{};", letter >= ' ' && letter <= '~' ? int{letter} : '?');
  return escaped;
}

}  // namespace

// A file that has been deleted can still be read through its link.
std::string Session::executable() const {
  const std::string link = process::proc_path(process::live_thread_of(inferior_.pid()), "exe");
  std::error_code failure;
  const std::string path = std::filesystem::read_symlink(link, failure);
  return path.ends_with(" (deleted)") ? link : path;
}

std::string Session::thread_id(int32_t tid) const {
  return names_processes_ ? fmt::format("p{:x}.{:x}", inferior_.pid(), tid) : fmt::format("{:x}", tid);
}

int32_t Session::read_thread_id(PacketReader& packet) {
  const auto read_id = [&] {
    return packet.skip("-1") ? 0 : static_cast<int32_t>(std::min<uint64_t>(packet.number(), INT32_MAX));
  };
  if (!packet.skip("p")) return read_id();
  read_id();
  return packet.skip(".") ? read_id() : 0;
}

Session::Reply Session::answer_query(PacketReader& packet) {
  const std::string_view name = packet.until(":");
  packet.skip(":");
  if (name == "qSupported") return agree_on_features(packet);
  if (name == "QStartNoAckMode" || name == "qSymbol") return "OK";
  if (name == "qXfer") return transfer(packet);
  if (name == "qC") return "QC" + thread_id(thread_);
  if (name == "qAttached") return inferior_.was_launched() ? "0" : "1";
  if (name == "qfThreadInfo") return thread_ids();
  if (name == "qsThreadInfo") return "l";
  if (name == "qGetTLSAddr") return thread_local_address(packet);
  if (name == "QPassSignals") return set_signal_policy(packet, unreported_signals_);
  if (name == "QProgramSignals") return set_signal_policy(packet, program_signals_);
  if (name == "qOffsets" && inferior_.load_address())
    return fmt::format("TextSeg={:x}", inferior_.load_address()->value);
  return "";
}

std::string Session::agree_on_features(PacketReader& packet) {
  const bool is_process = inferior_.pid() != 0;
  register_count_ = kUndescribedRegisterCount;
  do {
    const std::string_view feature = packet.until(";");
    if (feature.starts_with("xmlRegisters=")) register_count_ = kRegisterCount;
    names_processes_ |= is_process && feature == "multiprocess+";
    tells_breakpoints_ |= feature == "swbreak+";
    tells_execs_ |= is_process && feature == "exec-events+";
  } while (packet.skip(";"));
  tracing_.set_register_count(register_count_);
  return fmt::format(
      "PacketSize={:x};QStartNoAckMode+;QPassSignals+;QProgramSignals+;swbreak+;vContSupported+;"
      "qXfer:features:read+;qXfer:threads:read+;{}{}{}{}",
      kMaxPacketSize, is_process ? "qXfer:auxv:read+;qXfer:exec-file:read+;qXfer:siginfo:read+;" : "",
      names_processes_ ? "multiprocess+;" : "", tells_execs_ ? "exec-events+;" : "", Tracing::kFeatures);
}

Session::Reply Session::transfer(PacketReader& packet) {
  const std::string_view object = packet.until(":");
  if (!packet.skip(":read:")) return "";
  const std::string_view annex = packet.until(":");
  packet.expect(":");
  const int32_t pid = inferior_.pid();
  std::string whole;
  if (object == "features") {
    if (annex != "target.xml") return error("gdb.malformed_packet");
    whole = target_description();
  } else if (object == "threads") {
    if (thread_list_.empty() || PacketReader(packet).number() == 0) thread_list_ = WEFT_TRY(thread_list());
    return WEFT_TRY(transfer_reply(thread_list_, packet.rest()));
  } else if (object == "auxv" && pid != 0) {
    whole = WEFT_TRY(read_file(process::proc_path(process::live_thread_of(pid), "auxv")));
  } else if (object == "exec-file" && pid != 0) {
    whole = executable();
  } else if (object == "siginfo" && pid != 0) {
    const Bytes info = WEFT_TRY(inferior_.signal_info(thread_));
    whole = as_text(info);
  } else {
    return "";
  }
  return WEFT_TRY(transfer_reply(whole, packet.rest()));
}

Result<std::string> Session::thread_list() {
  std::string xml = "<threads>\n";
  for (const InferiorThread& thread : WEFT_TRY(inferior_.threads()))
    xml += fmt::format("<thread id='{}' name='{}'/>\n", thread_id(thread.tid), as_xml_text(thread.name));
  return xml + "</threads>\n";
}

Session::Reply Session::thread_ids() {
  std::string reply;
  for (const InferiorThread& thread : WEFT_TRY(inferior_.threads()))
    reply += (reply.empty() ? "m" : ",") + thread_id(thread.tid);
  return reply.empty() ? "l" : reply;
}

Result<void> Session::check_thread(int32_t tid) {
  if (!inferior_.has_thread(tid)) return error("gdb.no_such_thread", {{"tid", tid}});
  return {};
}

Session::Reply Session::thread_local_address(PacketReader& packet) {
  const int32_t tid = read_thread_id(packet);
  packet.expect(",");
  const uint64_t offset = packet.number();
  packet.expect(",");
  const uint64_t link_map = packet.number();
  WEFT_TRY(packet.finish());
  const Result<uint64_t> address = inferior_.thread_local_address(tid, link_map, offset);
  if (!address) return announce_refusal(address.error());
  return fmt::format("{:x}", *address);
}

Session::Reply Session::set_signal_policy(PacketReader& packet, uint64_t& listed) {
  uint64_t signals = 0;
  while (!packet.at_end() && !packet.failed()) {
    if (const int signal = to_linux_signal(packet.number())) signals |= uint64_t{1} << (signal - 1);
    packet.skip(";");
  }
  WEFT_TRY(packet.finish());
  listed = signals;
  inferior_.set_signal_policy(unreported_signals_, ~program_signals_);
  return "OK";
}

}  // namespace weft::gdb
