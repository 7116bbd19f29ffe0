#include <fcntl.h>
#include <zstd.h>

#include <algorithm>
#include <unordered_map>

#include "base/descriptor.h"
#include "trace/file.h"
#include "trace/framing.h"
#include "trace/messages.h"
#include "trace/packing.h"
#include "trace/records.h"

namespace weft::trace {
namespace {

// Format 1 has them only in a notice.
void count_switches_not_shown(Summary& summary) {
  const auto notice = std::ranges::find(summary.notices, "kernel.switches_not_shown", &Error::name);
  const auto sched = std::ranges::find(summary.kernel, "sched", &KernelTotals::category);
  if (notice == summary.notices.end() || sched == summary.kernel.end()) return;
  if (const auto* count = std::get_if<int64_t>(notice->find("count")))
    sched->lost_not_shown = static_cast<uint64_t>(*count);
}

class Reader {
 public:
  Reader(std::string path, Descriptor file, Sink& sink, Upgrade upgrade)
      : path_(std::move(path)), file_(std::move(file)), sink_(sink), upgrade_(upgrade) {}

  Result<Replay> replay(std::function<void(uint64_t)> on_progress) {
    on_progress_ = std::move(on_progress);
    State state = WEFT_TRY(read_header());
    while (state == State::sound) state = WEFT_TRY(replay_chunk());
    WEFT_TRY(sink_.finish());
    if (state == State::corrupt) return Replay{corruption()};
    if (state == State::ended && has_summary_) return Replay{};
    return Replay{error("trace.cut_short", {{"path", path_}, {"offset", offset_}})};
  }

 private:
  enum class State : uint8_t { sound, ended, cut, corrupt };

  [[nodiscard]] Error corruption() const {
    Error damage = error("trace.corrupt", {{"path", path_}, {"offset", offset_}});
    damage.fields.insert(damage.fields.end(), details_.begin(), details_.end());
    if (const std::optional<ErrorField>& limit = decoder_.exceeded_limit()) damage.fields.push_back(*limit);
    return damage;
  }

  // Returns what there was of `size` bytes.
  Result<ByteView> read(size_t size) {
    stored_.resize(size);
    const Result<size_t> count = read_fully(file_.get(), stored_);
    if (count) return ByteView(stored_).first(*count);
    const Errno cause = std::get<Errno>(*count.error().find("errno"));
    return error("trace.cannot_read", {{"path", path_}, {"errno", cause}});
  }

  Result<State> read_header() {
    const ByteView bytes = WEFT_TRY(read(sizeof(FileHeader)));
    if (bytes.empty()) return error("trace.empty", {{"path", path_}});
    const size_t compared = std::min(bytes.size(), kMagic.size());
    if (!std::ranges::equal(bytes.first(compared), ByteView(kMagic).first(compared))) {
      return error("trace.not_a_trace", {{"path", path_}});
    }
    const auto header = read_at<FileHeader>(bytes, 0);
    if (!header) return State::cut;
    if (header->version == 0) return State::corrupt;
    if (header->version > kFormatVersion) {
      return error("trace.newer_version",
                   {{"path", path_}, {"version", header->version}, {"supported", kFormatVersion}});
    }
    offset_ = sizeof(FileHeader);
    return State::sound;
  }

  Result<State> replay_chunk() {
    const ByteView header_bytes = WEFT_TRY(read(sizeof(ChunkHeader)));
    const auto header = read_at<ChunkHeader>(header_bytes, 0);
    if (!header) return header_bytes.empty() ? State::ended : State::cut;
    if (header->content_size > kMaxChunkSize) details_ = {{"chunk_limit", kMaxChunkSize}};
    if (header->content_size > kMaxChunkSize ||
        header->stored_size > ZSTD_compressBound(header->content_size)) {
      return State::corrupt;
    }
    const ByteView stored = WEFT_TRY(read(header->stored_size));
    if (stored.size() < header->stored_size) return State::cut;
    if (chunk_checksum(stored, header->content_size) != header->checksum) return State::corrupt;

    content_.resize(header->content_size);
    const size_t size = ZSTD_decompressDCtx(decompressor_.get(), content_.data(), content_.size(),
                                            stored.data(), stored.size());
    if (size != content_.size() || !comes_next(content_)) return State::corrupt;
    const uint64_t end = offset_ + sizeof(ChunkHeader) + stored.size();
    if (on_progress_) on_progress_(end);
    const State state = WEFT_TRY(replay_items(content_));
    if (state == State::sound) offset_ = end;
    return state;
  }

  bool comes_next(ByteView chunk) {
    const std::optional<uint64_t> number = number_of_chunk(chunk);
    if (number && *number != numbered_chunks_) {
      details_ = {{"found_chunk", *number}, {"expected_chunk", numbered_chunks_}};
      return false;
    }
    numbered_chunks_ += number ? 1U : 0U;
    return true;
  }

  Result<State> replay_items(ByteView chunk) {
    Item item;
    while (true) {
      const ItemDecoder::Outcome outcome = decoder_.decode(chunk, item);
      if (outcome == ItemDecoder::Outcome::end) return State::sound;
      if (outcome == ItemDecoder::Outcome::malformed || !prepare(item)) return State::corrupt;
      if (const std::vector<OldTotals> old = take_old_totals(item); !old.empty() && upgrade_ != nullptr) {
        std::optional<TableList> tables = upgrade_(subcommand_, old);
        if (!tables) return State::corrupt;
        WEFT_TRY(sink_.accept(Tables{std::move(*tables)}));
      }
      if (!std::holds_alternative<OldTotals>(item)) WEFT_TRY(sink_.accept(item));
    }
  }

  std::vector<OldTotals> take_old_totals(Item& item) {
    if (const auto* run = std::get_if<Run>(&item)) subcommand_ = run->subcommand;
    // As items, they come in turn for user code and for the kernel.
    if (auto* old = std::get_if<OldTotals>(&item)) {
      if (old_items_.size() == 2) old_items_.erase(old_items_.begin());
      old_items_.push_back(std::move(*old));
      return old_items_;
    }
    auto* interim = std::get_if<Interim>(&item);
    Summary* summary =
        interim != nullptr && interim->summary ? &*interim->summary : std::get_if<Summary>(&item);
    if (summary == nullptr) return {};
    count_switches_not_shown(*summary);
    return std::exchange(summary->old_totals, {});
  }

  // Makes the item what a recording would have given the sink, if it can be.
  bool prepare(Item& item) {
    if (has_summary_) return false;
    has_summary_ = std::holds_alternative<Summary>(item);
    if (const auto* schema = std::get_if<Schema>(&item)) {
      return fixed_sizes_.try_emplace(schema->id, schema->fixed_size).second;
    }
    auto* events = std::get_if<Events>(&item);
    if (events == nullptr) return true;
    const std::optional<ByteView> records = packer_.unpack(events->records);
    if (!records) details_ = {{"block_limit", kMaxBlockSize}, {"record_limit", kMaxRecordSize}};
    events->records = records.value_or(ByteView{});
    return records && fit_their_schemas(*records);
  }

  [[nodiscard]] bool fit_their_schemas(ByteView records) const {
    auto schema = fixed_sizes_.end();
    while (const auto header = first_record(records)) {
      if (schema == fixed_sizes_.end() || schema->first != header->schema)
        schema = fixed_sizes_.find(header->schema);
      if (schema == fixed_sizes_.end() || header->size < schema->second) return false;
      records = records.subspan(header->size);
    }
    return records.empty();
  }

  std::string path_;
  Descriptor file_;
  Sink& sink_;
  Upgrade upgrade_;
  std::string subcommand_;
  std::vector<OldTotals> old_items_;
  std::function<void(uint64_t)> on_progress_;
  uint64_t offset_ = 0;  // all before it is sound
  bool has_summary_ = false;
  uint64_t numbered_chunks_ = 0;
  std::vector<ErrorField> details_;  // of the damage
  ItemDecoder decoder_;
  RecordPacker packer_;
  std::unordered_map<uint32_t, uint16_t> fixed_sizes_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decompressor_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  Bytes stored_;
  Bytes content_;
};

}  // namespace

Result<Replay> replay_trace_file(const std::string& path, Sink& sink, Upgrade upgrade,
                                 const std::function<void(uint64_t)>& on_progress) {
  Descriptor file = WEFT_TRY(Descriptor::open(path, O_RDONLY));
  return Reader(path, std::move(file), sink, upgrade).replay(on_progress);
}

}  // namespace weft::trace
