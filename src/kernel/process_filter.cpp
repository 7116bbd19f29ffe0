#include "kernel/process_filter.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "kernel/bpf/process_states.h"

WEFT_BPF_OBJECT(process_filter)

namespace weft::kernel {
namespace {

constexpr const char* kMapName = "weft_processes";
constexpr const char* kFinderOfIds = "weft_find_ids";

}  // namespace

Result<std::unique_ptr<ProcessFilter>> ProcessFilter::create(bool follow,
                                                             std::span<const std::string> only_names) {
  WEFT_TRY(check_bpf_rights());
  BpfObject object = WEFT_TRY(BpfObject::open("process_filter", process_filter_object()));
  weft_filter_settings settings{.follows_children = follow};
  for (const std::string& name : only_names)
    name.copy(settings.names[settings.name_count++], WEFT_THREAD_NAME_SIZE - 1);
  WEFT_TRY(object.set_constants(bytes_of(settings)));
  WEFT_TRY(object.load());
  WEFT_TRY(object.attach_only([](std::string_view program) { return program != kFinderOfIds; }));
  const int descriptor = object.map_descriptor(kMapName);
  Mapping states = WEFT_TRY(Mapping::shared(descriptor, 0, WEFT_PROCESS_IDS));
  return std::unique_ptr<ProcessFilter>(new ProcessFilter(std::move(object), descriptor, std::move(states)));
}

Result<void> ProcessFilter::share_with(BpfObject& object) const {
  return object.share_map(kMapName, descriptor_);
}

std::vector<bpf_insn> ProcessFilter::finder_of_ids() const {
  return own_pid_namespace() != 0 ? object_.code_of(kFinderOfIds) : std::vector<bpf_insn>();
}

std::vector<bpf_insn> ProcessFilter::test_of_ids() const {
  static_assert(WEFT_WATCHED == 1);
  constexpr uint8_t kLoadConstant = BPF_LD | BPF_DW;
  constexpr uint8_t kAddRegister = BPF_ALU64 | BPF_X;
  return {{.code = BPF_ALU64 | BPF_RSH, .dst_reg = BPF_REG_0, .imm = 32},
          {.code = BPF_ALU64 | BPF_AND, .dst_reg = BPF_REG_0, .imm = WEFT_PROCESS_IDS - 1},
          {.code = kLoadConstant, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_VALUE, .imm = descriptor_},
          {},
          {.code = kAddRegister, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_0},
          {.code = BPF_LDX | BPF_MEM | BPF_B, .dst_reg = BPF_REG_0, .src_reg = BPF_REG_1}};
}

void ProcessFilter::watch(int32_t pid) { states_.bytes()[static_cast<size_t>(pid)] = WEFT_WATCHED; }

bool ProcessFilter::watches(int32_t pid) const {
  return states_.bytes()[static_cast<size_t>(pid)] == WEFT_WATCHED;
}

void ProcessFilter::watch_from_exec(int32_t pid) {
  states_.bytes()[static_cast<size_t>(pid)] = WEFT_AWAITS_EXEC;
}

// Process 0 is the idle tasks. New processes are watched too, since nothing clears their entries any more.
void ProcessFilter::watch_all_but_weft() {
  object_.detach();
  const auto own = static_cast<size_t>(getpid());
  std::ranges::fill(states_.bytes().subspan(1, own - 1), WEFT_WATCHED);
  std::ranges::fill(states_.bytes().subspan(own + 1), WEFT_WATCHED);
}

std::vector<int32_t> ProcessFilter::watched() const {
  const std::string_view states = as_text(states_.bytes());
  std::vector<int32_t> found;
  for (size_t pid = states.find(WEFT_WATCHED); pid != std::string_view::npos;
       pid = states.find(WEFT_WATCHED, pid + 1)) {
    found.push_back(static_cast<int32_t>(pid));
  }
  return found;
}

uint64_t ProcessFilter::children_left_out() const {
  const uint32_t only_key = 0;
  uint64_t count = 0;
  bpf_map_lookup_elem(object_.map_descriptor("weft_left_out"), &only_key, &count);
  return count;
}

std::string ProcessFilter::last_name_of(int32_t tid) const {
  std::array<char, WEFT_THREAD_NAME_SIZE> name{};
  bpf_map_lookup_elem(object_.map_descriptor("weft_last_names"), &tid, name.data());
  return name.data();
}

}  // namespace weft::kernel
