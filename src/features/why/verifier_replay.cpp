#include "features/why/verifier_replay.h"

#include <linux/capability.h>
#include <sys/uio.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "base/descriptor.h"
#include "process/proc_files.h"

namespace weft::why {
namespace {

constexpr size_t kLogSize = 4 << 20;
constexpr uint32_t kMostReplayedInstructions = 1'000'000;

// A long program is not in the report, but the target may still have it.
std::vector<bpf_insn> instructions_of(const Failure& failure, const bpf_attr& load) {
  if (load.insn_cnt == 0 || load.insn_cnt > kMostReplayedInstructions) return {};
  std::vector<bpf_insn> program(load.insn_cnt);
  const size_t size = program.size() * sizeof(bpf_insn);
  const ByteView copied = failure.part(WEFT_INSTRUCTIONS);
  const iovec local{program.data(), size};
  const iovec remote{reinterpret_cast<void*>(load.insns), size};
  if (copied.size() == size) {
    std::memcpy(program.data(), copied.data(), size);
  } else if (process_vm_readv(failure.tid(), &local, 1, &remote, 1, 0) != static_cast<ssize_t>(size)) {
    program.clear();
  }
  return program;
}

// A map of programs remembers the first that uses it, so a load could change it.
bool is_plain_map(int32_t task, int descriptor) {
  const Result<std::string> details =
      read_file(process::proc_path(task, "fdinfo/" + std::to_string(descriptor)));
  const uint64_t type = details ? number_in(value_in(*details, "map_type:")) : 0;
  return type != BPF_MAP_TYPE_UNSPEC && type != BPF_MAP_TYPE_PROG_ARRAY && type != BPF_MAP_TYPE_DEVMAP &&
         type != BPF_MAP_TYPE_DEVMAP_HASH && type != BPF_MAP_TYPE_CPUMAP;
}

// Makes the program refer to weft's copies of the target's descriptors.
bool borrow_maps(const Failure& failure, std::vector<bpf_insn>& program, std::map<int, Descriptor>& maps) {
  const Descriptor target(static_cast<int>(syscall(__NR_pidfd_open, failure.head.call.pid, 0)));
  for (bpf_insn& instruction : program) {
    const bool is_wide_load = instruction.code == (BPF_LD | BPF_DW);
    if (!is_wide_load ||
        (instruction.src_reg != BPF_PSEUDO_MAP_FD && instruction.src_reg != BPF_PSEUDO_MAP_VALUE))
      continue;
    const auto [entry, is_new] = maps.try_emplace(instruction.imm);
    if (is_new) {
      // Before, since even a copy of another kind of file is felt; after, since the target runs on.
      if (!is_plain_map(failure.tid(), instruction.imm)) return false;
      entry->second =
          Descriptor(static_cast<int>(syscall(__NR_pidfd_getfd, target.get(), instruction.imm, 0)));
      if (!is_plain_map(getpid(), entry->second.get())) return false;
    }
    instruction.imm = entry->second.get();
  }
  return true;
}

// Capabilities are each thread's own.
bool keep_only_capabilities_of(const Failure& failure) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(__NR_capget, &header, sets.data()) != 0) return false;
  for (int capability = 0; capability < 64; capability++) {
    if (!failure.has_everywhere(capability))
      sets[static_cast<size_t>(capability / 32)].effective &= ~(1U << capability % 32);
  }
  return syscall(__NR_capset, &header, sets.data()) == 0;
}

}  // namespace

std::string replay_verifier(const Failure& failure, const bpf_attr& load) {
  // What a filter or a policy kept from the verifier must not reach it through weft.
  if (failure.scene.seccomp_mode != 0 || failure.is(EPERM)) return {};
  // These would be descriptors or devices of the target's.
  if (load.attach_prog_fd != 0 || load.fd_array != 0 || load.prog_ifindex != 0) return {};
  std::vector<bpf_insn> program = instructions_of(failure, load);
  std::map<int, Descriptor> maps;
  if (program.empty() || !borrow_maps(failure, program, maps)) return {};

  const std::string licence(as_text(failure.part(WEFT_LICENCE)));
  std::string log(kLogSize, '\0');
  bpf_attr again;
  std::memset(&again, 0, sizeof again);
  again.prog_type = load.prog_type;
  again.prog_flags = load.prog_flags;
  again.expected_attach_type = load.expected_attach_type;
  again.attach_btf_id = load.attach_btf_id;
  again.insn_cnt = load.insn_cnt;
  again.insns = reinterpret_cast<uint64_t>(program.data());
  again.license = reinterpret_cast<uint64_t>(licence.c_str());
  again.log_level = 1;
  again.log_size = kLogSize;
  again.log_buf = reinterpret_cast<uint64_t>(log.data());
  bool fails_alike = false;
  std::thread([&] {
    if (!keep_only_capabilities_of(failure)) return;
    const Descriptor loaded(static_cast<int>(syscall(__NR_bpf, BPF_PROG_LOAD, &again, sizeof again)));
    fails_alike = !loaded && failure.is(errno);
  }).join();
  return fails_alike ? log.substr(0, log.find('\0')) : "";
}

}  // namespace weft::why
