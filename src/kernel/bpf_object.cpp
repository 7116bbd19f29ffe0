#include "kernel/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>

namespace weft::kernel {
namespace {

constexpr size_t kLongestMessage = 1 << 20;

// libbpf's warnings, which hold the verifier's log.
std::string& library_log() {
  thread_local std::string log;
  return log;
}

int keep_warning(libbpf_print_level level, const char* format, va_list arguments) {
  if (level != LIBBPF_WARN) return 0;
  std::string message(kLongestMessage, '\0');
  vsnprintf(message.data(), message.size(), format, arguments);
  library_log() += message.c_str();  // NOLINT(readability-redundant-string-cstr): up to the terminator
  return 0;
}

Result<void> check(const std::string& what, int status) {
  const std::string log = std::exchange(library_log(), {});
  if (status >= 0) return {};
  return explain_bpf_failure(what, -status, log);
}

std::string_view section_of(const bpf_program* program) { return bpf_program__section_name(program); }

}  // namespace

uint32_t own_pid_namespace() {
  constexpr ino_t kFirst = 0xeffffffc;  // the kernel's PROC_PID_INIT_INO
  struct stat space {};
  return stat("/proc/self/ns/pid", &space) != 0 || space.st_ino == kFirst
             ? 0
             : static_cast<uint32_t>(space.st_ino);
}

void BpfObject::Closer::operator()(bpf_object* object) const { bpf_object__close(object); }

Result<BpfObject> BpfObject::open(const std::string& name, ByteView bytes) {
  libbpf_set_print(keep_warning);
  const std::string settings = "CONFIG_WEFT_PID_NAMESPACE=" + std::to_string(own_pid_namespace());
  const bpf_object_open_opts options{
      .sz = sizeof options, .object_name = "weft", .kconfig = settings.c_str()};
  bpf_object* object = bpf_object__open_mem(bytes.data(), bytes.size(), &options);
  WEFT_TRY(check(name, object == nullptr ? -errno : 0));
  return BpfObject(name, object);
}

Result<void> BpfObject::set_constants(ByteView bytes) {
  bpf_map* map = bpf_object__find_map_by_name(get(), ".rodata");
  return check(name_, map != nullptr ? bpf_map__set_initial_value(map, bytes.data(), bytes.size()) : -ENOENT);
}

Result<void> BpfObject::set_map_entries(const char* map, uint32_t count) {
  bpf_map* found = bpf_object__find_map_by_name(get(), map);
  return check(map, found != nullptr ? bpf_map__set_max_entries(found, count) : -ENOENT);
}

Result<void> BpfObject::share_map(const char* map, int descriptor) {
  bpf_map* found = bpf_object__find_map_by_name(get(), map);
  return check(map, found != nullptr ? bpf_map__reuse_fd(found, descriptor) : -ENOENT);
}

std::vector<std::string> BpfObject::programs() const {
  std::vector<std::string> names;
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, get()) names.emplace_back(bpf_program__name(program));
  return names;
}

std::string BpfObject::tracepoint_of(const std::string& program) const {
  const std::string_view section = section_of(bpf_object__find_program_by_name(get(), program.c_str()));
  return std::string(section.substr(section.find('/') + 1));
}

std::vector<bpf_insn> BpfObject::code_of(const char* program) const {
  const bpf_program* found = bpf_object__find_program_by_name(get(), program);
  const std::span code(bpf_program__insns(found), bpf_program__insn_cnt(found));
  return {code.begin(), code.end()};
}

void BpfObject::leave_out(const std::string& program) {
  bpf_program__set_autoload(bpf_object__find_program_by_name(get(), program.c_str()), false);
}

Result<void> BpfObject::load() { return check(name_, bpf_object__load(get())); }

Result<void> BpfObject::attach() {
  return attach_only([](std::string_view) { return true; });
}

Result<void> BpfObject::attach_only(const std::function<bool(std::string_view program)>& is_wanted) {
  std::erase_if(links_, [&](const auto& link) { return !is_wanted(link.first); });
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, get()) {
    if (!bpf_program__autoload(program)) continue;
    if (links_.contains(bpf_program__name(program)) || !is_wanted(bpf_program__name(program))) continue;
    const std::string tracepoint = tracepoint_of(bpf_program__name(program));
    // Any but a raw_tp program was bound to its place when it was loaded.
    const char* name = bpf_program__type(program) == BPF_PROG_TYPE_TRACING ? nullptr : tracepoint.c_str();
    const int link = bpf_raw_tracepoint_open(name, bpf_program__fd(program));
    if (link == -ENOENT) return error("kernel.no_tracepoint", {{"tracepoint", tracepoint}});
    WEFT_TRY(check(tracepoint, link));
    links_.emplace(bpf_program__name(program), link);
  }
  return {};
}

int BpfObject::map_descriptor(const char* map) const { return bpf_object__find_map_fd_by_name(get(), map); }

uint64_t BpfObject::recursion_misses(const std::string& program) const {
  const bpf_program* found = bpf_object__find_program_by_name(get(), program.c_str());
  return found != nullptr && bpf_program__autoload(found) ? kernel::recursion_misses(bpf_program__fd(found))
                                                          : 0;
}

uint64_t recursion_misses(int program_descriptor) {
  bpf_prog_info info{};
  uint32_t size = sizeof info;
  return bpf_obj_get_info_by_fd(program_descriptor, &info, &size) == 0 ? info.recursion_misses : 0;
}

}  // namespace weft::kernel
