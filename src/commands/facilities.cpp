#include "commands/facilities.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "kernel/perf/open.h"
#include "kernel/probes/attachment.h"
#include "kernel/process_filter.h"
#include "process/access.h"
#include "process/proc_files.h"

namespace weft::cli {
namespace {

constexpr const char* kAsRoot = "sudo weft";

std::string if_not_root(const char* fix) { return geteuid() != 0 ? fix : ""; }

// One child tries to seize another, since the keeper is no parent of its targets either.
Facility try_ptrace(bool names_its_tracer) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return Obstacle{system_error("socketpair")};
  const Descriptor own(ends[0]);
  char byte = 0;
  const pid_t target = fork();
  if (target == 0) {
    close(own.get());
    if (names_its_tracer) prctl(PR_SET_PTRACER, getppid());
    _exit(write(ends[1], &byte, 1) == 1 && read(ends[1], &byte, 1) == 0 ? 0 : 1);
  }
  close(ends[1]);
  if (target < 0 || read(own.get(), &byte, 1) != 1) return Obstacle{system_error("fork")};

  int status = 1;
  const pid_t tracer = fork();
  if (tracer == 0) _exit(ptrace(PTRACE_SEIZE, target, nullptr, nullptr) == 0 ? 0 : 1);
  if (tracer > 0) waitpid(tracer, &status, 0);
  Facility outcome;
  if (status != 0 || !process::check_proc_is_own()) outcome = Obstacle{process::explain_refusal(target)};
  shutdown(own.get(), SHUT_WR);
  waitpid(target, nullptr, 0);
  if (outcome && outcome->reason.find("yama_scope") != nullptr)
    outcome->fix = "sudo sysctl kernel.yama.ptrace_scope=0";
  return outcome;
}

Facility try_bpf() {
  const auto filter = kernel::ProcessFilter::create(false);
  if (filter) return std::nullopt;
  return Obstacle{filter.error(), filter.error().name == "kernel.no_capability" ? kAsRoot : ""};
}

Facility try_bpf_from(kernel::BpfRelease release) {
  const Result<void> recent = kernel::check_bpf_is_from(release);
  return recent ? Facility() : Obstacle{recent.error()};
}

Facility try_perf_event(uint32_t type, bool in_kernel) {
  perf_event_attr attributes{.type = type, .size = sizeof attributes};
  attributes.disabled = attributes.exclude_hv = 1;
  attributes.exclude_kernel = !in_kernel;
  const Result<Descriptor> event = kernel::open_perf_event(attributes, 0, -1);
  if (event) return std::nullopt;
  const bool is_the_setting =
      event.error().name == "perf.forbidden" || event.error().name == "perf.kernel_not_allowed";
  const std::string setting =
      std::string("sudo sysctl kernel.perf_event_paranoid=") + (in_kernel ? "1" : "2");
  return Obstacle{event.error(), is_the_setting ? setting : ""};
}

// The rights are the same as for the kernel's side of a process, but for one step of the setting.
Facility try_perf_events_of_all() {
  perf_event_attr attributes{
      .type = PERF_TYPE_SOFTWARE, .size = sizeof attributes, .config = PERF_COUNT_SW_DUMMY};
  attributes.disabled = attributes.namespaces = 1;
  int paranoid = 2;
  std::ifstream("/proc/sys/kernel/perf_event_paranoid") >> paranoid;
  // Only CAP_PERFMON allows `namespaces`, and it allows whole CPUs too.
  if (paranoid <= 0 || kernel::open_perf_event(attributes, 0, -1)) return std::nullopt;
  return Obstacle{error("doctor.all_processes_not_allowed", {{"value", paranoid}, {"limit", 0}}),
                  if_not_root(kAsRoot)};
}

// On a function that does not exist, so nothing is probed.
Facility try_kprobes() {
  const std::optional<uint32_t> type = kernel::kprobe_event_type();
  if (!type) return Obstacle{error("doctor.no_kprobes")};
  perf_event_attr attributes{.type = *type, .size = sizeof attributes};
  attributes.config1 = reinterpret_cast<uintptr_t>("weft_has_no_such_function");
  const Result<Descriptor> event = kernel::open_perf_event(attributes, 0, -1);
  const int cause = event ? 0 : kernel::errno_of(event.error());
  if (cause != EACCES && cause != EPERM) return std::nullopt;
  return Obstacle{event.error(), if_not_root(kAsRoot)};
}

// The program is loaded, and never attached. Returns the errno.
int try_fentry() {
  const int function = libbpf_find_vmlinux_btf_id("vfs_read", BPF_TRACE_FENTRY);
  if (function < 0) return -function;
  const std::array<bpf_insn, 2> code = {{{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}}};
  bpf_prog_load_opts options{.sz = sizeof options,
                             .expected_attach_type = BPF_TRACE_FENTRY,
                             .attach_btf_id = static_cast<uint32_t>(function)};
  const int program =
      bpf_prog_load(BPF_PROG_TYPE_TRACING, "weft_test", "Dual MIT/GPL", code.data(), code.size(), &options);
  return program < 0 ? -program : close(program);
}

Facility try_kernel_functions(const Facilities& known) {
  if (known.bpf) return known.bpf;
  const int refusal = known.kprobes ? try_fentry() : 0;
  if (refusal == 0) return std::nullopt;
  if (kernel::kprobe_event_type()) return known.kprobes;
  return Obstacle{error("kernel.no_function_probes", {{"errno", Errno{refusal}}})};
}

Facility try_kernel_addresses() {
  std::ifstream symbols("/proc/kallsyms");
  for (std::string address, kind, name; symbols >> address >> kind && std::getline(symbols, name);) {
    if (kind != "T") continue;
    if (address.find_first_not_of('0') != std::string::npos) return std::nullopt;
    break;
  }
  return Obstacle{error("kernel.addresses_hidden"),
                  geteuid() != 0 ? kAsRoot : "sysctl kernel.kptr_restrict=1"};
}

}  // namespace

Facilities try_facilities() {
  Facilities found{.launching = try_ptrace(true),
                   .attaching = try_ptrace(false),
                   .bpf = try_bpf(),
                   .kprobes = try_kprobes(),
                   .kernel_addresses = try_kernel_addresses(),
                   .perf_events = try_perf_event(PERF_TYPE_SOFTWARE, false)};
  found.bpf_syscalls = found.bpf ? found.bpf : try_bpf_from(kernel::BpfRelease::linux_5_11);
  found.recent_bpf = found.bpf ? found.bpf : try_bpf_from(kernel::BpfRelease::linux_5_17);
  found.kernel_functions = try_kernel_functions(found);
  found.perf_events_in_kernel =
      found.perf_events ? found.perf_events : try_perf_event(PERF_TYPE_SOFTWARE, true);
  found.hardware_counters = found.perf_events ? found.perf_events : try_perf_event(PERF_TYPE_HARDWARE, false);
  found.perf_events_of_all = try_perf_events_of_all();
  return found;
}

}  // namespace weft::cli
