#include "kernel/bpf_ring.h"

#include <sys/mman.h>

#include <bit>

namespace weft::kernel {
namespace {

constexpr uint64_t kBatchSize = 1 << 20;
constexpr uint64_t kMarginNs = 2'000'000;

template <typename Word>
Word load(const uint8_t* place) {
  return __atomic_load_n(reinterpret_cast<const Word*>(place), __ATOMIC_ACQUIRE);
}

}  // namespace

void BpfRing::Unmapper::operator()(uint8_t* start) const { munmap(start, size); }

uint32_t BpfRing::size_for(uint64_t bytes) {
  return static_cast<uint32_t>(std::bit_ceil(std::max<uint64_t>(bytes, kPageSize)));
}

Result<BpfRing> BpfRing::open(int descriptor, size_t size) {
  Mapping consumer = WEFT_TRY(Mapping::shared(descriptor, 0, kPageSize));
  const size_t view_size = kPageSize + 2 * size;
  void* view = mmap(nullptr, view_size, PROT_READ, MAP_SHARED, descriptor, kPageSize);
  if (view == MAP_FAILED) return system_error("mmap");
  return BpfRing(std::move(consumer), View(static_cast<uint8_t*>(view), {view_size}), size);
}

Source::Progress BpfRing::read(const std::function<void(ByteView)>& visit) {
  auto& consumed = consumer_.as<uint64_t>();
  uint64_t position = consumed;
  if (position == goal_) {
    goal_ns_ = monotonic_ns() - kMarginNs;
    goal_ = load<uint64_t>(producer_.get());
  }
  const uint64_t limit = position + kBatchSize;
  while (position < std::min(goal_, limit)) {
    const uint8_t* header = producer_.get() + kPageSize + position % size_;
    const auto word = load<uint32_t>(header);
    if ((word & BPF_RINGBUF_BUSY_BIT) != 0) break;
    const uint32_t length = word & ~uint32_t{BPF_RINGBUF_DISCARD_BIT};
    if (length == word) visit({header + BPF_RINGBUF_HDR_SZ, length});
    position += round_up(length + BPF_RINGBUF_HDR_SZ, 8);
  }
  __atomic_store_n(&consumed, position, __ATOMIC_RELEASE);
  if (position == goal_) complete_until_ns_ = goal_ns_;
  const bool has_backlog = position == goal_ && load<uint64_t>(producer_.get()) - position >= size_ / 8;
  return {complete_until_ns_, position >= limit || has_backlog};
}

}  // namespace weft::kernel
