#include "patch/self_patcher.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

namespace weft::patch {
namespace {

constexpr uint64_t kRegionSize = 32 << 20;
constexpr greg_t kTrapFlag = 0x100;
constexpr int kAllAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr std::array kContextSlots = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                      REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

SelfPatcher* current_patcher = nullptr;
const std::function<bool(mcontext_t&)>* current_stepper = nullptr;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", what);
  std::abort();
}

uint8_t* memory_at(RuntimeAddress address) { return reinterpret_cast<uint8_t*>(address.value); }
RuntimeAddress place_of(const mcontext_t& thread) {
  return RuntimeAddress(static_cast<uint64_t>(thread.gregs[REG_RIP]));
}
void move_to(mcontext_t& thread, RuntimeAddress address) {
  thread.gregs[REG_RIP] = static_cast<greg_t>(address.value);
}

bool map_at(RuntimeAddress address, uint64_t size) {
  return mmap(memory_at(address), size, kAllAccess, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
              0) != MAP_FAILED;
}

struct ByteChange {
  volatile uint8_t* place;
  uint8_t expected;
  uint8_t value;
};

void list_changes(RuntimeAddress address, const Bytes& expected, const Bytes& bytes,
                  std::vector<ByteChange>& changes) {
  for (size_t index = 0; index < bytes.size(); index++)
    changes.push_back({memory_at(address + index), expected[index], bytes[index]});
}

// Calls nothing and copies no object, which a sanitizer would do with memcpy: it may be changing that.
void make_changes(const ByteChange* change, const ByteChange* end) {
  bool found_expected = true;
  for (; change != end; change++) {
    found_expected &= *change->place == change->expected;
    *change->place = change->value;
  }
  require(found_expected, "an edit finds the bytes that it expects");
}

void on_sigtrap(int /*signal*/, siginfo_t* info, void* context) {
  mcontext_t& thread = static_cast<ucontext_t*>(context)->uc_mcontext;
  if (info->si_code != TRAP_TRACE) move_to(thread, current_patcher->traps.at(place_of(thread) - 1));
  if ((thread.gregs[REG_EFL] & kTrapFlag) == 0) return;
  if (current_stepper == nullptr || !(*current_stepper)(thread)) thread.gregs[REG_EFL] &= ~kTrapFlag;
}

void handle_sigtrap() {
  struct sigaction action {};
  action.sa_sigaction = on_sigtrap;
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGTRAP, &action, nullptr);
}

}  // namespace

Loaded read_module(const std::string& path) {
  auto module = symbols::Module::open(path);
  require(static_cast<bool>(module), path.c_str());
  return {*module, std::make_shared<ModuleCode>(*module)};
}

Loaded load_module(const std::string& path) {
  Loaded loaded = read_module(path);
  if (loaded.module->is_position_independent()) {
    link_map* map = nullptr;
    void* handle = dlopen(path.c_str(), RTLD_NOW);
    require(handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0, "the library loads");
    loaded.bias = {map->l_addr};
  }
  for (const symbols::Segment& segment : loaded.module->segments()) {
    const RuntimeRange range = loaded.bias.to_runtime(segment.range);
    const RuntimeAddress page(round_down(range.begin.value, kPageSize));
    if (loaded.bias.value == 0 && map_at(page, range.end - page)) {
      std::ranges::copy(segment.bytes, memory_at(range.begin));
    }
    if (segment.executable) mprotect(memory_at(page), range.end - page, kAllAccess);
  }
  return loaded;
}

std::vector<std::vector<SiteKey>> sites_of_every_function(const Loaded& loaded) {
  std::vector<std::vector<SiteKey>> functions;
  for (const symbols::CodeUnit& unit : loaded.module->code_units()) {
    const auto exits = loaded.code->exits_of(unit.range.begin, loaded.bias);
    if (!exits && exits.error().name == "site.not_called") continue;
    functions.push_back({{unit.range.begin, Arrival::call}});
    if (!exits) continue;
    for (const FunctionExit& exit : *exits) functions.back().push_back({exit.address});
  }
  return functions;
}

codegen::BodyCode counting_body(const uint64_t* counter, codegen::DeadState dead, RuntimeAddress at) {
  Bytes bytes = {0xcc, 0xcc, 0xcc};
  const RuntimeAddress entry = at + bytes.size();
  const auto add = [&](std::initializer_list<uint8_t> more) { bytes.insert(bytes.end(), more); };
  add({0x48, 0x8d, 0x64, 0x24, 0x80, 0x50, 0x48, 0xa1});  // lea -128(%rsp),%rsp; push %rax; load the counter
  append(bytes, bytes_of(reinterpret_cast<uint64_t>(counter)));
  add({0x48, 0x8d, 0x40, 0x01, 0x48, 0xa3});  // lea 1(%rax),%rax; store it
  append(bytes, bytes_of(reinterpret_cast<uint64_t>(counter)));
  if (dead.flags) add({0x9f, 0xf6, 0xd4, 0x9e});                // lahf; not %ah; sahf
  add({0x58, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0x00, 0x00, 0x00});  // pop %rax; lea 128(%rsp),%rsp
  for (unsigned number = 0; number < kRegisterNames.size(); number++) {
    if (!dead.registers.contains(static_cast<Register>(number))) continue;
    add({static_cast<uint8_t>(0x48U | (number >> 3U)), 0xf7,
         static_cast<uint8_t>(0xd0U | (number & 7U))});  // not
  }
  const RuntimeRange code{at, at + bytes.size()};
  return {std::move(bytes), {.code = code, .entry = entry}};
}

SelfPatcher::SelfPatcher(const Loaded& loaded, Mode mode) : patcher_(loaded.code, loaded.bias), mode_(mode) {
  const RuntimeAddress module = loaded.bias.to_runtime(loaded.module->segments().front().range.begin);
  RuntimeAddress address(round_down(module.value, kRegionSize));
  if (mode == Mode::far) address = RuntimeAddress(uint64_t{0x2000} << 32U);
  while (!map_at(address, kRegionSize))
    address = address.value < UINT32_MAX ? address + kRegionSize : address - kRegionSize;
  region_ = {address, address + kRegionSize};
  next_code_ = address;
  current_patcher = this;
  handle_sigtrap();
}

SelfPatcher::~SelfPatcher() {
  std::vector<ByteChange> changes;
  for (const auto& [id, detour] : detours) {
    for (const layout::Edit& edit : detour.edits)
      list_changes(edit.address, edit.patched, edit.original, changes);
  }
  make_changes(changes.data(), changes.data() + changes.size());
  munmap(memory_at(region_.begin), region_.size());
}

PatchUpdate SelfPatcher::plan(std::span<const SiteKey> changed, std::span<const SiteKey> dropped) {
  const BodyMaker make_body = [&](SiteKey site, codegen::DeadState dead, RuntimeAddress at) {
    return counting_body(&counts[site], dead, at);
  };
  const auto entry_of = [&](SiteKey) { return mode_ == Mode::traps ? Entry::trap : Entry::any; };
  auto update = patcher_.plan(changed, dropped, make_body, {next_code_, entry_of});
  require(static_cast<bool>(update), "the plan is made");
  patcher_.commit();
  std::ranges::copy(update->code, memory_at(next_code_));
  next_code_ = next_code_ + update->code.size();
  for (const SiteKey site : dropped) methods.erase(site);
  for (const SiteOutcome& outcome : update->outcomes) {
    methods.erase(outcome.site);
    if (outcome.method) methods[outcome.site] = *outcome.method;
  }
  return std::move(*update);
}

void SelfPatcher::install(const PatchUpdate& update) {
  std::vector<ByteChange> changes;
  for (const layout::DetourId id : update.removed) {
    for (const layout::Edit& edit : detours.at(id).edits)
      list_changes(edit.address, edit.patched, edit.original, changes);
    for (const layout::Trap& trap : detours.at(id).traps) traps.erase(trap.address);
    detours.erase(id);
  }
  for (const layout::Detour& detour : update.added) {
    for (const layout::Trap& trap : detour.traps) traps[trap.address] = trap.target;
    detours[detour.id] = detour;
    for (const layout::Edit& edit : detour.edits)
      list_changes(edit.address, edit.original, edit.patched, changes);
  }
  make_changes(changes.data(), changes.data() + changes.size());
}

PatchUpdate SelfPatcher::apply(std::span<const SiteKey> changed, std::span<const SiteKey> dropped) {
  PatchUpdate update = plan(changed, dropped);
  install(update);
  return update;
}

bool SelfPatcher::is_in_body(RuntimeAddress address) const {
  for (const auto& [id, detour] : detours) {
    for (const layout::Body& body : detour.bodies) {
      if (body.code.contains(address) && address != body.entry) return true;
    }
  }
  return false;
}

void SelfPatcher::install_under(const PatchUpdate& update, mcontext_t& thread) {
  std::optional<layout::ProgramPoint> point;
  for (const layout::DetourId id : update.removed) {
    const auto& positions = detours.at(id).positions;
    const auto position = std::ranges::find(positions, place_of(thread), &layout::Position::code);
    if (position == positions.end()) continue;
    if (position->saved_register) {
      thread.gregs[kContextSlots.at(static_cast<size_t>(*position->saved_register))] =
          *reinterpret_cast<const greg_t*>(thread.gregs[REG_RSP]);
    }
    thread.gregs[REG_RSP] += position->stack_adjustment;
    point = position->point;
  }
  if (point) move_to(thread, point->address);
  require(!region_.contains(place_of(thread)), "generated code has a Position");
  install(update);
  for (const layout::Detour& detour : update.added) {
    const auto found = std::ranges::find(detour.resumptions, place_of(thread), &layout::Resumption::address);
    if (found == detour.resumptions.end() || !(point || found->overwritten)) continue;
    return move_to(thread, found->place_for(point.value_or(layout::ProgramPoint{})));
  }
}

int64_t single_step(RuntimeAddress function, int64_t argument,
                    const std::function<bool(mcontext_t&)>& on_step) {
  handle_sigtrap();
  current_stepper = &on_step;
  int64_t result = 0;
  // The first trap comes after the call, and the last after the second popf.
  asm volatile(
      "sub $128,%%rsp; pushf; orq $0x100,(%%rsp); popf; call *%[function];"
      "pushf; andq $~0x100,(%%rsp); popf; add $128,%%rsp"
      : "=a"(result), "+D"(argument)
      : [function] "b"(function.value)
      : "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "xmm0", "memory", "cc");
  current_stepper = nullptr;
  return result;
}

}  // namespace weft::patch
