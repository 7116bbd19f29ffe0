#include "gdb/tracing.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/descriptor.h"
#include "base/private_file.h"
#include "gdb/tracing/frame_browser.h"
#include "gdb/tracing/trace_status.h"

namespace weft::gdb {

class Tracing::State {
 public:
  State(TraceEngine& engine, MemoryReader read_memory)
      : engine_(engine), read_memory_(std::move(read_memory)) {}

  std::optional<std::string> handle(std::string_view text);

  [[nodiscard]] bool is_running() const { return run_ && !run_->ending(); }
  void set_register_count(size_t count) { register_count_ = count; }
  bool poll() { return run_ && run_->poll(); }

  void stop(RunEnding::Reason reason) {
    if (run_) run_->stop(reason);
  }

  bool disconnect() {
    next_upload_ = Destination::session;
    if (browser_) browser_->unselect();
    if (!settings_.outlives_gdb) stop(RunEnding::Reason::disconnected);
    return is_running();
  }

 private:
  using Reply = Result<std::string>;
  using Destination = TraceDefinitions::Destination;

  struct Handler {
    std::string_view prefix;
    Reply (State::*answer)(PacketReader& packet);
  };

  [[nodiscard]] const TraceFrame* frame() const {
    return browser_ && browser_->selected() ? &*browser_->selected() : nullptr;
  }

  std::optional<std::string> dispatch(std::span<const Handler> handlers, std::string_view text) {
    PacketReader packet(text);
    for (const Handler& handler : handlers) {
      if (!packet.skip(handler.prefix)) continue;
      const Reply reply = (this->*handler.answer)(packet);
      return reply ? *reply : error_reply(reply.error());
    }
    return std::nullopt;
  }

  static Reply ok_unless_failed(const Result<void>& done) { return done ? Reply("OK") : done.error(); }

  void forget_run() {
    stop(RunEnding::Reason::asked);
    browser_.reset();
    run_.reset();
    frames_.clear();
  }

  Reply initialise(PacketReader& packet) {
    WEFT_TRY(packet.finish());
    forget_run();
    definitions_ = {};
    constant_ranges_.clear();
    return "OK";
  }

  // During a run, a tracepoint goes in once it is whole, and is forgotten if anything about it is refused.
  Reply define(PacketReader& packet) {
    const Result<bool> has_more = definitions_.define(packet, run_ != nullptr);
    if (has_more) return *has_more ? Reply("OK") : update_run();
    forget_uninstalled();
    return has_more.error();
  }

  Reply update_run() {
    const Result<void> updated = run_ ? run_->update() : Result<void>();
    if (!updated) forget_uninstalled();
    return ok_unless_failed(updated);
  }

  void forget_uninstalled() {
    if (run_) definitions_.tracepoints.resize(run_->installed().locations().size());
  }

  // GDB announces actions also where it then has none to send. The source always follows.
  Reply add_source(PacketReader& packet) {
    WEFT_TRY(definitions_.add_source(packet));
    return run_ && run_->installed().has_new() ? update_run() : Reply("OK");
  }

  Reply define_variable(PacketReader& packet) {
    return ok_unless_failed(definitions_.define_variable(packet));
  }

  template <bool IsEnabled>
  Reply set_enabled(PacketReader& packet) {
    TracepointDefinition* definition = WEFT_TRY(definitions_.find(packet));
    WEFT_TRY(packet.finish());
    definition->is_enabled = IsEnabled;
    return update_run();
  }

  Reply set_constant_ranges(PacketReader& packet) {
    constant_ranges_.clear();
    while (packet.skip(":")) {
      const RuntimeAddress begin(packet.number());
      packet.expect(",");
      constant_ranges_.push_back({begin, RuntimeAddress(packet.number())});
    }
    return ok_unless_failed(packet.finish());
  }

  Reply set_flag(PacketReader& packet, bool& flag) {
    const uint64_t value = packet.number();
    WEFT_TRY(packet.finish());
    flag = value != 0;
    return "OK";
  }

  Reply set_disconnected(PacketReader& packet) { return set_flag(packet, settings_.outlives_gdb); }
  Reply set_circular(PacketReader& packet) { return set_flag(packet, frames_.is_circular); }
  Reply set_notes(PacketReader& packet) { return ok_unless_failed(settings_.read_notes(packet)); }

  Reply set_buffer_size(PacketReader& packet) {
    const uint64_t size = packet.skip("-1") ? FrameBuffer::kDefaultCapacity : packet.number();
    WEFT_TRY(packet.finish());
    if (size > INT32_MAX) return error("gdb.buffer_too_large", {{"limit", INT32_MAX}});
    frames_.capacity = size;
    return "OK";
  }

  Reply start(PacketReader& packet) {
    WEFT_TRY(packet.finish());
    forget_run();
    for (TracepointDefinition& definition : definitions_.tracepoints)
      definition.hits = definition.bytes_collected = 0;
    auto run = std::make_unique<TraceRun>(engine_, definitions_, frames_, created_);
    WEFT_TRY(run->start());
    run_ = std::move(run);
    browser_.emplace(*run_, frames_);
    return "OK";
  }

  Reply stop_as_asked(PacketReader& packet) {
    WEFT_TRY(packet.finish());
    stop(RunEnding::Reason::asked);
    return "OK";
  }

  Reply status(PacketReader& /*packet*/) {
    poll();
    return "T" + status_of(run_.get(), frames_, settings_);
  }

  Reply tracepoint_status(PacketReader& packet) {
    const TracepointDefinition* definition = WEFT_TRY(definitions_.find(packet));
    poll();
    return fmt::format("V{:x}:{:x}", definition->hits, definition->bytes_collected);
  }

  [[nodiscard]] std::optional<uint64_t> live_variable(uint16_t number) const {
    if (!run_) return std::nullopt;
    if (const std::optional<uint64_t> value = run_->installed().variable(number)) return value;
    const auto defined = definitions_.variables.find(number);
    if (defined == definitions_.variables.end()) return std::nullopt;
    return defined->second.is_timestamp ? microseconds_since_1970() : defined->second.initial;
  }

  Reply variable(PacketReader& packet) {
    const uint64_t number = packet.number();
    WEFT_TRY(packet.finish());
    if (number > UINT16_MAX) return "U";
    const std::optional<uint64_t> value =
        frame() != nullptr ? frame()->variable(number) : live_variable(static_cast<uint16_t>(number));
    return value ? fmt::format("V{:x}", *value) : "U";
  }

  // GDB asks once when it connects, and after that only for `tsave`.
  Reply first_tracepoint(PacketReader& packet) {
    return begin_upload(definitions_.tracepoint_lines(std::exchange(next_upload_, Destination::file)),
                        packet);
  }
  Reply first_variable(PacketReader& packet) { return begin_upload(definitions_.variable_lines(), packet); }

  Reply begin_upload(std::vector<std::string> lines, PacketReader& packet) {
    upload_ = std::move(lines);
    uploaded_ = 0;
    return next_line(packet);
  }

  Reply next_line(PacketReader& /*packet*/) {
    return uploaded_ < upload_.size() ? upload_[uploaded_++] : "l";
  }

  // A site of any length can be entered.
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static)
  Reply shortest_instruction(PacketReader& /*packet*/) { return "1"; }

  Reply find_frame(PacketReader& packet) {
    if (packet.rest() == "ffffffff" || packet.rest() == "-1") {
      if (browser_) browser_->unselect();
      return "OK";
    }
    poll();
    return browser_ ? browser_->find(packet) : Reply("F-1");
  }

  Reply read_buffer(PacketReader& packet) {
    return browser_ ? browser_->read_buffer(packet, register_offset(register_count_)) : Reply("l");
  }

  Reply save(PacketReader& packet) {
    const std::string path = packet.hex_text();
    WEFT_TRY(packet.finish());
    poll();
    const TraceFileHeader header{.description = target_description(),
                                 .status = status_of(run_.get(), frames_, shortened(settings_)),
                                 .variables = definitions_.variable_lines(),
                                 .tracepoints = definitions_.tracepoint_lines(Destination::file)};
    // Without O_NONBLOCK, a FIFO that nobody reads would hang the server.
    const Descriptor file = WEFT_TRY(open_private_file(path, O_NONBLOCK));
    WEFT_TRY(write_all(file.get(), as_bytes(header.text())));
    if (browser_) WEFT_TRY(browser_->write_frames(file.get()));
    return ok_unless_failed(write_all(file.get(), kEndOfFrames));
  }

  Reply frame_contents(PacketReader& packet) {
    if (frame() == nullptr) return std::string(kPlainErrorReply);
    return transfer_reply(frame()->contents(), packet.take_rest());
  }

  Reply frame_registers(PacketReader& /*packet*/) {
    return frame()->registers().first_to_reply(register_count_);
  }

  Reply frame_register(PacketReader& packet) {
    const uint64_t number = packet.number();
    if (!packet.finish() || number >= kRegisterCount) return error("gdb.malformed_packet");
    return frame()->registers().to_reply(number);
  }

  Reply frame_memory(PacketReader& packet) {
    const RuntimeAddress address(packet.number());
    packet.expect(",");
    const size_t size = std::min(packet.number(), kMaxPacketSize / 2);
    if (!packet.finish()) return std::string(kPlainErrorReply);
    std::string digits = to_hex(frame()->memory(address.value, size));
    for (const RuntimeRange range : constant_ranges_) {
      if (digits.empty() && range.contains(address))
        digits = to_hex(read_memory_(address, std::min(size, range.end - address)));
    }
    return digits.empty() ? std::string(kPlainErrorReply) : digits;
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static)
  Reply refuse_write(PacketReader& /*packet*/) { return error("gdb.frame_is_read_only"); }

  TraceEngine& engine_;
  MemoryReader read_memory_;
  ClockSample created_ = sample_clocks();
  TraceDefinitions definitions_;
  TraceSettings settings_;
  std::vector<RuntimeRange> constant_ranges_;
  FrameBuffer frames_;
  std::unique_ptr<TraceRun> run_;  // the latest
  std::optional<FrameBrowser> browser_;
  std::vector<std::string> upload_;
  size_t uploaded_ = 0;
  Destination next_upload_ = Destination::session;
  size_t register_count_ = kRegisterCount;
};

std::optional<std::string> Tracing::State::handle(std::string_view text) {
  static constexpr Handler kAlways[] = {{"QTinit", &State::initialise},
                                        {"QTDP:", &State::define},
                                        {"QTDPsrc:", &State::add_source},
                                        {"QTDV:", &State::define_variable},
                                        {"QTEnable:", &State::set_enabled<true>},
                                        {"QTDisable:", &State::set_enabled<false>},
                                        {"QTro", &State::set_constant_ranges},
                                        {"QTDisconnected:", &State::set_disconnected},
                                        {"QTBuffer:circular:", &State::set_circular},
                                        {"QTBuffer:size:", &State::set_buffer_size},
                                        {"QTNotes:", &State::set_notes},
                                        {"QTStart", &State::start},
                                        {"QTStop", &State::stop_as_asked},
                                        {"QTFrame:", &State::find_frame},
                                        {"QTSave:", &State::save},
                                        {"qTStatus", &State::status},
                                        {"qTP:", &State::tracepoint_status},
                                        {"qTV:", &State::variable},
                                        {"qTfP", &State::first_tracepoint},
                                        {"qTsP", &State::next_line},
                                        {"qTfV", &State::first_variable},
                                        {"qTsV", &State::next_line},
                                        {"qTMinFTPILen", &State::shortest_instruction},
                                        {"qTBuffer:", &State::read_buffer},
                                        {"qXfer:traceframe-info:read::", &State::frame_contents}};
  static constexpr Handler kInFrame[] = {{"g", &State::frame_registers}, {"p", &State::frame_register},
                                         {"m", &State::frame_memory},    {"G", &State::refuse_write},
                                         {"P", &State::refuse_write},    {"M", &State::refuse_write},
                                         {"X", &State::refuse_write}};
  std::optional<std::string> reply = dispatch(kAlways, text);
  return reply || frame() == nullptr ? reply : dispatch(kInFrame, text);
}

Tracing::Tracing(TraceEngine& engine, MemoryReader read_memory)
    : state_(std::make_unique<State>(engine, std::move(read_memory))) {}
Tracing::~Tracing() = default;

std::optional<std::string> Tracing::handle(std::string_view packet) { return state_->handle(packet); }
void Tracing::set_register_count(size_t count) { state_->set_register_count(count); }
bool Tracing::is_running() const { return state_->is_running(); }
bool Tracing::poll() { return state_->poll(); }
bool Tracing::disconnect() { return state_->disconnect(); }
void Tracing::stop() { state_->stop(RunEnding::Reason::asked); }

}  // namespace weft::gdb
