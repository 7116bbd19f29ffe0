// Each line of the input is a packet without its frame, unless it starts with one of these:
//   !  bytes for a connection of their own, which has no session behind it
//   %  a record, in hexadecimal, that the target has put in its ring
//   ~  GDB goes, and another one comes
// A first line of `kernel` makes the inferior the kernel.
#include <fcntl.h>
#include <unistd.h>

#include <numeric>

#include "gdb/session.h"
#include "support/fake_inferior.h"
#include "support/memory_file.h"
#include "targets.h"

namespace weft::fuzz {
namespace {

// Stands in for a socket. Replies are thrown away.
class PacketPipe {
 public:
  gdb::Listener::Streams open() {
    std::array<int, 2> ends{};
    require(pipe2(ends.data(), O_CLOEXEC) == 0, "a pipe can be made");
    writer_ = Descriptor(ends[1]);
    return {Descriptor(ends[0]), must(Descriptor::open("/dev/null", O_WRONLY))};
  }

  // In pieces that the reader takes whole.
  void send(std::string_view bytes, const std::function<void()>& on_readable) {
    for (size_t offset = 0; offset < bytes.size(); offset += kPageSize) {
      must(write_all(writer_.get(), as_bytes(bytes.substr(offset, kPageSize))));
      on_readable();
    }
  }

 private:
  Descriptor writer_;
};

void echo_stream(std::string_view bytes) {
  PacketPipe pipe;
  gdb::Connection connection(pipe.open());
  pipe.send(bytes, [&] {
    connection.receive();
    while (const auto message = connection.take_message()) {
      require(message->text.size() <= gdb::kMaxPacketSize, "a packet keeps to its limit");
      connection.send(message->text);
      if (message->text.empty()) connection.stop_acknowledging();
    }
  });
}

class FakeServer {
 public:
  explicit FakeServer(bool is_kernel) : inferior_(is_kernel) { reconnect(); }
  FakeServer(const FakeServer&) = delete;
  FakeServer& operator=(const FakeServer&) = delete;
  ~FakeServer() {
    tracing_.stop();
    session_->let_go();
  }

  void reconnect() {
    if (session_) session_->let_go();
    session_.emplace(pipe_.open(), inferior_, tracing_, check_error, true);
  }

  void forge_record(std::string_view digits) {
    inferior_.trace_engine().forge_record(2, gdb::from_hex(digits).value_or(Bytes()));
  }

  void serve(std::string_view packet) {
    // Either would start another packet, whose path would not be replaced.
    if (packet.find_first_of("$#") != std::string_view::npos) return;
    const std::string text = with_own_path(packet);
    const auto sum = static_cast<uint8_t>(std::accumulate(text.begin(), text.end(), 0));
    pipe_.send(packet == "\x03" ? text : '$' + text + '#' + gdb::to_hex(bytes_of(sum)),
               [&] { must(session_->on_readable()); });
    if (tracing_.is_running()) tracing_.poll();
    if (const std::optional<gdb::Stop> stop = must(inferior_.poll())) {
      if (stop->kind >= gdb::Stop::Kind::executed) tracing_.stop();
      session_->on_stop(*stop);
    }
  }

 private:
  // No input may choose a file to read or to write.
  [[nodiscard]] std::string with_own_path(std::string_view packet) const {
    for (const std::string prefix : {"QTSave:", "vFile:open:", "vFile:readlink:"}) {
      gdb::PacketReader reader(packet);
      if (!reader.skip(prefix)) continue;
      reader.until(",");
      return (prefix + gdb::to_hex(file_.path())).append(reader.rest());
    }
    return std::string(packet);
  }

  MemoryFile file_;
  FakeInferior inferior_;
  gdb::Tracing tracing_{inferior_.trace_engine(), [this](RuntimeAddress address, size_t size) {
                          return must(inferior_.read_memory(address, size));
                        }};
  PacketPipe pipe_;
  std::optional<gdb::Session> session_;
};

}  // namespace

void gdb_packets(ByteView input) {
  gdb::PacketReader lines(as_text(input));
  FakeServer server(lines.skip("kernel\n"));
  do {
    const std::string_view line = lines.until("\n");
    if (line.starts_with('!')) {
      echo_stream(line.substr(1));
    } else if (line.starts_with('%')) {
      server.forge_record(line.substr(1));
    } else if (line.starts_with('~')) {
      server.reconnect();
    } else {
      server.serve(line);
    }
  } while (lines.skip("\n"));
}

}  // namespace weft::fuzz
