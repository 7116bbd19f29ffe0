#include <zstd.h>

#include <cerrno>

#include "base/descriptor.h"
#include "base/overloaded.h"
#include "base/private_file.h"
#include "trace/file.h"
#include "trace/framing.h"
#include "trace/messages.h"
#include "trace/packing.h"
#include "trace/watermark_filter.h"

namespace weft::trace {
namespace {

constexpr size_t kUsualChunkSize = 512 << 10;
constexpr uint64_t kFlushIntervalNs = 200'000'000;
constexpr size_t kRowsPerItem = 4096;
constexpr int kCompressionLevel = 1;

class Writer final : public Sink {
 public:
  Writer(std::string path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  Result<void> write_header() { return write(bytes_of(FileHeader{})); }

  // Once a write has failed, nothing may follow the gap.
  Result<void> accept(const Item& item) override {
    if (!status_) return status_;
    return status_ =
               std::visit(Overloaded{[&](const Events& events) { return add_events(events); },
                                     [&](const Watermark& watermark) { return add_watermark(watermark); },
                                     [&](const Aggregate& aggregate) { return add_aggregate(aggregate); },
                                     [&](const Interim& interim) { return add_interim(interim); },
                                     [&](const Run&) { return add_and_flush(item); },
                                     [&](const Summary&) { return add_and_flush(item); },
                                     [&](const auto&) { return add(item); }},
                          item);
  }

  Result<void> finish() override { return status_ ? status_ = flush() : status_; }

 private:
  Result<void> add(const Item& item) {
    if (chunk_.empty()) begin_chunk(chunk_, chunks_++);
    encoder_.encode(item, chunk_);
    return chunk_.size() >= kUsualChunkSize ? flush() : Result<void>();
  }

  Result<void> add_and_flush(const Item& item) {
    WEFT_TRY(flush());
    WEFT_TRY(add(item));
    return flush();
  }

  Result<void> add_events(const Events& events) {
    for (ByteView rest = events.records; !rest.empty();) {
      const std::optional<ByteView> block = packer_.pack(rest);
      if (!block) return error("trace.bad_record", {{"tid", events.tid}});
      watermarks_.note_events();
      WEFT_TRY(add(Events{events.pid, events.tid, events.space, *block}));
    }
    return {};
  }

  Result<void> add_watermark(const Watermark& watermark) {
    if (watermarks_.keep(watermark)) WEFT_TRY(add(watermark));
    const bool is_due = watermark.is_urgent || watermark.clock.nanoseconds - flushed_ns_ >= kFlushIntervalNs;
    if (chunk_.empty() || !is_due) return {};
    flushed_ns_ = watermark.clock.nanoseconds;
    return flush();
  }

  // A large table goes in parts, so that a chunk stays small.
  Result<void> add_aggregate(const Aggregate& aggregate, const Interim* whole = nullptr) {
    std::span<const AggregateRow> rest = aggregate.rows;
    uint64_t dropped = aggregate.dropped;
    do {
      const auto part = rest.first(std::min(rest.size(), kRowsPerItem));
      rest = rest.subspan(part.size());
      Aggregate item{aggregate.aggregation, {part.begin(), part.end()}, std::exchange(dropped, 0)};
      WEFT_TRY(whole != nullptr ? add(Interim{whole->watermark, {std::move(item)}}) : add(std::move(item)));
    } while (!rest.empty());
    return {};
  }

  Result<void> add_interim(const Interim& interim) {
    for (const Aggregate& aggregate : interim.aggregates) WEFT_TRY(add_aggregate(aggregate, &interim));
    WEFT_TRY(add(Interim{interim.watermark, {}, interim.summary}));
    return flush();
  }

  Result<void> flush() {
    if (chunk_.empty()) return {};
    if (chunk_.size() > kMaxChunkSize) {
      return error("trace.item_too_large", {{"path", path_}, {"limit", kMaxChunkSize}});
    }
    stored_.resize(std::max(stored_.size(), sizeof(ChunkHeader) + ZSTD_compressBound(chunk_.size())));
    const std::span<uint8_t> frame = std::span(stored_).subspan(sizeof(ChunkHeader));
    const size_t size = ZSTD_compressCCtx(compressor_.get(), frame.data(), frame.size(), chunk_.data(),
                                          chunk_.size(), kCompressionLevel);
    // With room for the worst case, only memory can be lacking.
    if (ZSTD_isError(size) != 0) return write_failure(Errno{ENOMEM});
    ChunkHeader header{static_cast<uint32_t>(size), static_cast<uint32_t>(chunk_.size())};
    header.checksum = chunk_checksum(frame.first(size), header.content_size);
    std::memcpy(stored_.data(), &header, sizeof header);
    chunk_.clear();
    return write(ByteView(stored_).first(sizeof header + size));
  }

  Result<void> write(ByteView bytes) {
    const Result<void> written = write_all(file_.get(), bytes);
    if (written) return {};
    return write_failure(std::get<Errno>(*written.error().find("errno")));
  }

  [[nodiscard]] Error write_failure(Errno cause) const {
    if (cause.number == ENOSPC || cause.number == EDQUOT) {
      return error("trace.disk_full", {{"path", path_}, {"errno", cause}});
    }
    return error("trace.cannot_write", {{"path", path_}, {"errno", cause}});
  }

  std::string path_;
  Descriptor file_;
  Result<void> status_;
  ItemEncoder encoder_;
  RecordPacker packer_;
  WatermarkFilter watermarks_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string chunk_;
  Bytes stored_;
  uint64_t chunks_ = 0;
  uint64_t flushed_ns_ = 0;
};

}  // namespace

Result<std::unique_ptr<Sink>> create_trace_file(const std::string& path) {
  return write_trace_to(WEFT_TRY(open_private_file(path)), path);
}

Result<std::unique_ptr<Sink>> write_trace_to(Descriptor file, const std::string& path) {
  auto writer = std::make_unique<Writer>(path, std::move(file));
  WEFT_TRY(writer->write_header());
  return writer;
}

}  // namespace weft::trace
