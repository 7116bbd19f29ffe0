// The input is one byte of choices, and then what a target writes over a sound slot while the collector reads
// it. Each write is a part of the shared memory (1 byte), an offset in that (2), a size (1) and the bytes. A
// size of 0 lets the collector have a look.
#include <unistd.h>

#include <algorithm>
#include <future>

#include "commands/feature.h"
#include "features/calls/call_area.h"
#include "features/calls/call_profiler.h"
#include "features/locks/lock_area.h"
#include "features/locks/locks.h"
#include "layout/dropped_frames.h"
#include "layout/shared_header.h"
#include "layout/slot_layout.h"
#include "outputs/printer.h"
#include "recording/collector/collector.h"
#include "support/back_ends.h"
#include "support/memory_file.h"
#include "support/sample_slot.h"
#include "support/subject.h"
#include "targets.h"
#include "trace/file.h"
#include "trace/records.h"

namespace weft::fuzz {
namespace {

using recording::Collector;

enum class Command : uint8_t { trace, flight, calls, locks };
enum SlotChoice : uint8_t {
  kCommandBits = 3,
  kAsJson = 4,
  kThroughFile = 8,
  kWithReset = 16,
  kWithLimit = 32,
  kWithSnapshot = 64
};

constexpr const char* kSlotProbe =
    "fill { collect n, price, s, *o, title, callback, $stack; count; hist n; max price by s, $caller;"
    " hist n by flag, o->symbol; sum n by $stack }";
constexpr size_t kMostLooks = 4;

// What is the same for all inputs.
struct ProbedSubject {
  ProbedSubject() {
    const lang::Probe probe = must(lang::parse_probe(kSlotProbe));
    const auto scope = symbols::scope_at(subject(), functions[0], {&subject(), 1});
    const lang::SiteContext place{scope.get(), functions.data(), RuntimeAddress(functions[0].address.value)};
    compiled = must(must(lang::Compiler::create({probe}, 8, 1)).compile(1, {&place, 1}));
    ir::Machine machine = sample_machine();
    machine.callers = {functions[1].address.value + 1};
    machine.ticks = 1000;
    hit = ir::interpret(compiled.sites[0].program, machine);
  }

  recording::LoadedImage image{subject(),
                               std::make_shared<patch::ModuleCode>(subject().module),
                               {RuntimeAddress(0), RuntimeAddress(1 << 20)}};
  std::array<symbols::CodeSite, 2> functions = {subject().module->find_functions("fill").at(0),
                                                subject().module->find_functions("Order::act").at(0)};
  lang::CompiledProbe compiled;
  ir::Effects hit;
};

recording::Options options_for(Command command) {
  recording::Options options{.notify = check_error};
  if (command == Command::flight) options.flight.emplace();
  if (command == Command::calls) must(calls::add_call_profiler(options, {}));
  if (command == Command::locks) locks::add_user_locks(options);
  return options;
}

layout::SlotGeometry geometry_of(const recording::Options& options) {
  return {.ring_size = 2 * layout::kMinRingSize,
          .keyed_tables = true,
          .call_frames = true,
          .overwrites = options.flight.has_value(),
          .instrument_size = options.instrument ? options.instrument->area_size() : 0,
          .slot_room = 256 << 10,
          .pool_capacity = 256 << 10};
}

// A record from the future would be held in memory, with all that follow it.
class TimeCheck final : public trace::Sink {
 public:
  explicit TimeCheck(trace::Sink& next) : next_(next) {}

  Result<void> accept(const trace::Item& item) override {
    const auto* events = std::get_if<trace::Events>(&item);
    ByteView rest = events != nullptr ? events->records : ByteView();
    while (const std::optional<trace::RecordFrame> frame = trace::first_record(rest)) {
      require(frame->ticks < read_ticks() + (1 << 30), "no record is from the future");
      rest = rest.subspan(frame->size);
    }
    return next_.accept(item);
  }
  Result<void> finish() override { return next_.finish(); }

 private:
  trace::Sink& next_;
};

// One process with one thread, and the collector that reads it.
class FakeRecording {
 public:
  explicit FakeRecording(uint8_t choices)
      : choices_(choices),
        command_(static_cast<Command>(choices & kCommandBits)),
        collector_(geometry_, 1, (choices & kWithLimit) != 0 ? std::optional(2) : std::nullopt, symbolizer_,
                   options_.instrument.get()) {
    static const ProbedSubject kSubject;
    symbolizer_.add_image(symbolizer_.new_space(), kSubject.image);
    if (options_.flight) collector_.record_in_flight(options_);
    view_.initialise(RuntimeAddress());
    define_and_fill(kSubject);
    collector_.post(recording::TargetShared{1, file_});
    collector_.post(process::ThreadStarted{1, 7, 7});
    memory_.as<layout::SharedHeader>().threads_started = 1;
  }

  void run(ByteReader writes, trace::Sink& output) {
    TimeCheck sink(output);
    const ClockSample now = sample_clocks();
    const std::array<trace::Item, 2> opening = {
        trace::Run{.subcommand = std::array{"trace", "trace", "calls", "locks"}[choices_ & kCommandBits],
                   .start = now},
        trace::Probe{1, "fill", kSlotProbe}};
    scribble(writes);
    const bool is_written_once = writes.remaining() == 0;
    must(collector_.start(sink, opening));
    if ((choices_ & kWithSnapshot) != 0) ask_for_snapshot();
    for (size_t look = 0; look < kMostLooks && writes.remaining() != 0; look++) {
      between_rounds([] {});
      between_rounds([&] { scribble(writes); });
    }
    between_rounds([&] { act_as_keeper(); });
    if ((choices_ & kWithReset) != 0) collector_.reset({});
    collector_.post(process::ThreadEnded{1, 0, now.ticks});
    collector_.post(process::TargetEnded{1});
    const trace::Summary summary = must(collector_.finish());
    if (is_written_once) check_no_wait_is_in_vain(summary);
    must(sink.accept(summary));
    must(sink.finish());
  }

 private:
  static std::shared_ptr<Descriptor> make_file(uint64_t size) {
    auto file = std::make_shared<Descriptor>(memfd_create("slots", MFD_CLOEXEC));
    require(ftruncate(file->get(), static_cast<off_t>(size)) == 0, "the shared file has its size");
    return file;
  }

  void define_and_fill(const ProbedSubject& probed) {
    layout::TableSpace tables;
    for (const trace::Schema& schema : probed.compiled.new_schemas) {
      const auto& aggregations = probed.compiled.new_aggregations;
      const auto table = std::ranges::find(aggregations, schema.id, &trace::Aggregation::schema);
      collector_.define(
          recording::SchemaDefinition{schema, trace::address_fields(schema), table != aggregations.end()});
      if (table == aggregations.end()) continue;
      recording::reserve_table(tables, *table, !schema.fields.empty());
      collector_.define(Collector::TableDefinition{*table, !schema.fields.empty()});
    }
    fill_call_frames(view_);
    if (command_ == Command::calls) {
      for (const symbols::CodeSite& site : probed.functions)
        must(options_.instrument->work_for(1, {&probed.image, site}, {}));
      fill_call_area(view_, map_.instrument);
    } else if (command_ == Command::locks) {
      fill_lock_tables(view_, map_.instrument, subject().module->find_symbol("book")->value,
                       probed.functions[0].address.value + 1);
    } else {
      fill_ring(view_, geometry_, probed.hit.events);
      fill_tables(view_, tables, probed.hit.updates);
    }
  }

  [[nodiscard]] std::vector<size_t> parts_of_slot() const {
    using layout::SlotHead;
    const size_t area = map_.instrument;
    const auto in_pool = [&](size_t page) { return geometry_.slot_room + page * kPageSize; };
    if (options_.instrument) return {0, area, in_pool(4)};
    return {0,
            offsetof(SlotHead, ring.head),
            offsetof(SlotHead, flight),
            offsetof(SlotHead, counters),
            offsetof(SlotHead, totals),
            in_pool(2),
            in_pool(0),
            in_pool(3),
            map_.block_log,
            map_.own_blocks,
            in_pool(1)};
  }

  void scribble(ByteReader& writes) {
    const std::vector<size_t> parts = parts_of_slot();
    while (true) {
      const size_t part = writes.read<uint8_t>() % (1 + parts.size());
      const size_t offset = writes.read<uint16_t>();
      const ByteView bytes = writes.take(writes.read<uint8_t>());
      if (bytes.empty()) return;
      std::ranges::copy(bytes, part == 0 ? &memory_.bytes()[offset] : &slot_[parts[part - 1] + offset]);
    }
  }

  // It reads the totals of a thread that lives. It waits for the ring, so a spoilt one may leave it untaken.
  void ask_for_snapshot() { collector_.snapshot(must(trace::create_trace_file("/dev/null")), {}); }

  void check_no_wait_is_in_vain(const trace::Summary& summary) const {
    if (options_.flight ||
        std::ranges::count(summary.notices, "recording.ring_overwritten", &Error::name) == 0)
      return;
    require(layout::ring_has_room(slot_, geometry_), "no thread waits for a ring that is read no more");
  }

  void act_as_keeper() {
    std::ignore = layout::ring_has_room(slot_, geometry_);
    layout::drop_call_frames(view_, std::array{1U});
    if ((choices_ & kWithReset) == 0) return;
    layout::empty_tables(view_, layout::kTotalsSize);
    layout::drop_all_call_frames(view_);
  }

  // A round of the collector follows.
  void between_rounds(const std::function<void()>& work) {
    const auto job = std::make_shared<std::packaged_task<void()>>(work);
    const std::future<void> done = job->get_future();
    collector_.post(Collector::Job{[job] { (*job)(); }});
    done.wait();
  }

  uint8_t choices_;
  Command command_;
  recording::Options options_ = options_for(command_);
  layout::SlotGeometry geometry_ = geometry_of(options_);
  layout::SlotMap map_{geometry_};
  std::shared_ptr<Descriptor> file_ = make_file(geometry_.file_size());
  Mapping memory_ = must(Mapping::shared(file_->get(), 0, geometry_.file_size()));
  std::span<uint8_t> slot_ = memory_.bytes().subspan(geometry_.offset_of_slot(0));
  layout::Slot view_{slot_.first(map_.size), layout::Pool(slot_.subspan(geometry_.slot_room)), geometry_, 0};
  stacks::Symbolizer symbolizer_;
  Collector collector_;
};

}  // namespace

void ring_contents(ByteView input) {
  ByteReader reader(input);
  const auto choices = reader.read<uint8_t>();
  const outputs::Format format = (choices & kAsJson) != 0 ? outputs::Format::json : outputs::Format::text;
  const MemoryFile output;
  const auto printer =
      outputs::make_printer({format, output.descriptor(), output.descriptor(), true, true, cli::view_for});
  if ((choices & kThroughFile) != 0) {
    const MemoryFile file;
    FakeRecording(choices).run(reader, *must(trace::create_trace_file(file.path())));
    require(!must(trace::replay_trace_file(file.path(), *printer)).damage, "the trace file is sound");
  } else {
    FakeRecording(choices).run(reader, *printer);
  }
  check_output(output.content(), format);
}

}  // namespace weft::fuzz
