// Puts compiled probes on sites in the kernel. All of it leaves the kernel with its descriptors.
#pragma once

#include "base/descriptor.h"
#include "codegen/ebpf/program.h"
#include "lang/compiler.h"
#include "symbols/kernel/kernel_scope.h"
#include "trace/items.h"

namespace weft::kernel {

struct Attachment {
  trace::Method method = trace::Method::kprobe;
  std::vector<Descriptor> programs;
  std::vector<Descriptor> links;
};

struct SitePrograms {
  const symbols::KernelSite& site;
  const lang::CompiledSite& compiled;
  bool at_return = false;
  bool needs_kprobe = false;
  // With the maps, the test of the task, the site's number and its first frame. It has kFramesPerSite.
  codegen::ebpf::ProgramSetup environment;
};

constexpr uint32_t kFramesPerSite = 2;

// An error whose name starts with `site.` concerns this site only.
Result<Attachment> attach(symbols::Kernel& kernel, const SitePrograms& work);

// A site's programs as a kprobe runs them. Only a return probe has both.
struct KprobePrograms {
  std::vector<bpf_insn> main;
  std::vector<bpf_insn> on_entry;
};
Result<KprobePrograms> compile_for_kprobe(const SitePrograms& work);

// Of perf events; empty in a kernel without kprobes.
std::optional<uint32_t> kprobe_event_type();
// For finished programs that read nothing of their context: one at the function's entry, and one at its
// return.
Result<Attachment> attach_around(symbols::Kernel& kernel, const symbols::KernelSite& site,
                                 const std::vector<bpf_insn>& on_entry,
                                 const std::vector<bpf_insn>& on_return, bool needs_kprobe);

// For a program that needs no attach target. A failure has the verifier's reason.
Result<Descriptor> load_program(bpf_prog_type type, const std::vector<bpf_insn>& code,
                                bpf_attach_type use = {});

}  // namespace weft::kernel
