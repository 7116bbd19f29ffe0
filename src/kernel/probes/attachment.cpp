#include "kernel/probes/attachment.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "kernel/perf/open.h"
#include "kernel/probes/sites.h"
#include "kernel/refusals.h"

namespace weft::kernel {
namespace {

namespace ebpf = codegen::ebpf;
using ebpf::Context;
using symbols::KernelSite;
using Code = std::vector<bpf_insn>;
using Role = ebpf::ProgramSetup::Role;
using Words = std::vector<std::optional<Register>>;

constexpr const char* kProgramName = "weft_probe";
// The kernel keeps its tracing helpers for programs under a licence that is compatible with its own.
constexpr const char* kLicence = "Dual MIT/GPL";
constexpr size_t kLogSize = 16 << 20;

Error refusal(const KernelSite& site, int number) {
  return error("site.kernel_refused", {{"function", site.code.function}, {"errno", Errno{number}}});
}

Result<Code> compile_main(const SitePrograms& work, Context context, Words words, bool has_entry) {
  ebpf::ProgramSetup environment = work.environment;
  environment.context = context;
  environment.words = std::move(words);
  environment.role = has_entry ? Role::exit : Role::alone;
  return ebpf::compile(work.compiled.program, environment);
}

Result<Code> compile_entry(const SitePrograms& work, Context context, Words words) {
  ebpf::ProgramSetup environment = work.environment;
  environment.context = context;
  environment.words = std::move(words);
  environment.role = Role::entry;
  environment.frame++;
  return ebpf::compile(work.compiled.on_entry.value_or(ir::Program{work.compiled.program.probe}),
                       environment);
}

Result<Attachment> attach_tracepoint(const SitePrograms& work) {
  const Words words(symbols::kTracepointRegisters.begin(), symbols::kTracepointRegisters.end());
  const Code code = WEFT_TRY(compile_main(work, Context::words, words, false));
  Attachment attachment{trace::Method::tracepoint};
  attachment.programs.push_back(WEFT_TRY(load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, code)));
  const int link =
      bpf_raw_tracepoint_open(work.site.tracepoint_name().c_str(), attachment.programs.back().get());
  if (link < 0) return refusal(work.site, -link);
  attachment.links.emplace_back(link);
  return attachment;
}

// Empty if it is not there, or weft lacks CAP_SYS_ADMIN.
Descriptor open_module_types(const std::string& module) {
  for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
    Descriptor types(bpf_btf_get_fd_by_id(id));
    std::array<char, 64> name{};
    bpf_btf_info about{.name = reinterpret_cast<uintptr_t>(name.data()), .name_len = name.size()};
    uint32_t size = sizeof about;
    if (types && bpf_obj_get_info_by_fd(types.get(), &about, &size) == 0 && about.kernel_btf != 0 &&
        module == name.data()) {
      return types;
    }
  }
  return {};
}

Result<void> add_trampoline(Attachment& attachment, const KernelSite& site, uint32_t function,
                            bpf_attach_type where, const Code& code) {
  const bool is_in_module = site.module != symbols::kKernelImage;
  const Descriptor types = is_in_module ? open_module_types(site.module) : Descriptor();
  if (is_in_module && !types) return refusal(site, ENOENT);
  bpf_prog_load_opts options{.sz = sizeof options,
                             .expected_attach_type = where,
                             .attach_btf_id = function,
                             .attach_btf_obj_fd = types ? static_cast<uint32_t>(types.get()) : 0};
  const int program =
      bpf_prog_load(BPF_PROG_TYPE_TRACING, kProgramName, kLicence, code.data(), code.size(), &options);
  if (program < 0) return refusal(site, -program);
  attachment.programs.emplace_back(program);
  const int link = bpf_raw_tracepoint_open(nullptr, program);
  if (link < 0) return refusal(site, -link);
  attachment.links.emplace_back(link);
  return {};
}

Result<Attachment> attach_fentry(const SitePrograms& work, const symbols::Prototype& prototype,
                                 size_t register_count) {
  Words arguments(kArgumentRegisters.begin(), kArgumentRegisters.begin() + register_count);
  Attachment attachment{trace::Method::fentry};
  const auto add = [&](bpf_attach_type where, const Result<Code>& code) -> Result<void> {
    return code ? add_trampoline(attachment, work.site, prototype.id, where, *code) : code.error();
  };
  if (!work.at_return) {
    WEFT_TRY(add(BPF_TRACE_FENTRY, compile_main(work, Context::typed_words, arguments, false)));
    return attachment;
  }
  Words result(register_count);
  result.emplace_back(Register::rax);
  const bool has_entry = work.compiled.on_entry.has_value();
  WEFT_TRY(add(BPF_TRACE_FEXIT, compile_main(work, Context::typed_words, result, has_entry)));
  if (has_entry) WEFT_TRY(add(BPF_TRACE_FENTRY, compile_entry(work, Context::typed_words, arguments)));
  return attachment;
}

// By its address if that is known, since a name may be several functions'.
Result<void> add_kprobe(Attachment& attachment, const KernelSite& site, uint32_t type, bool at_return,
                        const Code& code) {
  attachment.programs.push_back(WEFT_TRY(load_program(BPF_PROG_TYPE_KPROBE, code)));
  const std::string name =
      site.module == symbols::kKernelImage ? site.code.function : site.module + ":" + site.code.function;
  const bool has_address = site.code.address.value != 0;
  perf_event_attr event{.type = type, .size = sizeof event, .config = at_return ? 1U : 0U};
  event.config1 = has_address ? 0 : reinterpret_cast<uintptr_t>(name.c_str());
  event.config2 = has_address ? site.code.address.value : site.offset;
  Result<Descriptor> link = open_perf_event(event, -1, 0);
  const int cause = link ? 0 : errno_of(link.error());
  if (cause == EILSEQ)
    return error("site.kernel_mid_instruction", {{"function", site.code.function}, {"offset", site.offset}});
  if (cause == EPERM || cause == EACCES)
    return error("site.kprobe_denied", {{"function", site.code.function}});
  if (!link) return refusal(site, cause);
  if (ioctl(link->get(), PERF_EVENT_IOC_SET_BPF, attachment.programs.back().get()) != 0)
    return refusal(site, errno);
  attachment.links.push_back(std::move(*link));
  return {};
}

Result<Attachment> attach_kprobe(const SitePrograms& work, uint32_t type) {
  const KprobePrograms code = WEFT_TRY(compile_for_kprobe(work));
  Attachment attachment{trace::Method::kprobe};
  WEFT_TRY(add_kprobe(attachment, work.site, type, work.at_return, code.main));
  if (work.at_return) WEFT_TRY(add_kprobe(attachment, work.site, type, false, code.on_entry));
  return attachment;
}

Result<Attachment> attach_by_best_method(symbols::Kernel& kernel, const KernelSite& site, bool needs_kprobe,
                                         auto by_fentry, auto by_kprobe) {
  const std::optional<uint32_t> kprobes = kprobe_event_type();
  const std::optional<symbols::Prototype> prototype = symbols::prototype_at(kernel, site);
  const std::optional<size_t> registers =
      prototype ? symbols::count_argument_registers(*prototype) : std::nullopt;
  if (registers && !needs_kprobe && site.offset == 0) {
    Result<Attachment> attached = by_fentry(*prototype, *registers);
    if (attached) return attached;
    const ErrorField::Value* cause = attached.error().find("errno");
    if (!kprobes && cause != nullptr && std::get<Errno>(*cause).number == EPERM)
      return error("kernel.no_function_probes", {{"errno", Errno{EPERM}}});
    if (!kprobes && attached.error().name != "ebpf.no_registers") return attached;
  }
  if (!kprobes) return error("site.needs_kprobes", {{"function", site.code.function}});
  return by_kprobe(*kprobes);
}

}  // namespace

std::optional<uint32_t> kprobe_event_type() {
  const Result<std::string> type = read_file("/sys/bus/event_source/devices/kprobe/type");
  if (!type) return std::nullopt;
  return static_cast<uint32_t>(std::strtoul(type->c_str(), nullptr, 10));
}

Result<KprobePrograms> compile_for_kprobe(const SitePrograms& work) {
  const Context context = work.at_return ? Context::registers_after_return : Context::registers;
  KprobePrograms code{WEFT_TRY(compile_main(work, context, {}, work.at_return))};
  if (work.at_return) code.on_entry = WEFT_TRY(compile_entry(work, Context::registers, {}));
  return code;
}

Result<Descriptor> load_program(bpf_prog_type type, const Code& code, bpf_attach_type use) {
  bpf_prog_load_opts options{.sz = sizeof options, .expected_attach_type = use};
  const int program = bpf_prog_load(type, kProgramName, kLicence, code.data(), code.size(), &options);
  if (program >= 0) return Descriptor(program);
  std::string log(kLogSize, '\0');
  options.log_level = 1;
  options.log_size = kLogSize;
  options.log_buf = log.data();
  const Descriptor second_try(
      bpf_prog_load(type, kProgramName, kLicence, code.data(), code.size(), &options));
  return explain_bpf_failure("a probe's program", -program, log.c_str());
}

Result<Attachment> attach(symbols::Kernel& kernel, const SitePrograms& work) {
  if (work.site.is_tracepoint) return attach_tracepoint(work);
  return attach_by_best_method(
      kernel, work.site, work.needs_kprobe,
      [&](const symbols::Prototype& prototype, size_t registers) {
        return attach_fentry(work, prototype, registers);
      },
      [&](uint32_t type) { return attach_kprobe(work, type); });
}

Result<Attachment> attach_around(symbols::Kernel& kernel, const KernelSite& site, const Code& on_entry,
                                 const Code& on_return, bool needs_kprobe) {
  if (is_inside_spin_lock(site)) return error("site.kernel_lock", {{"function", site.code.function}});
  const auto by_fentry = [&](const symbols::Prototype& prototype,
                             size_t /*registers*/) -> Result<Attachment> {
    Attachment attachment{trace::Method::fentry};
    WEFT_TRY(add_trampoline(attachment, site, prototype.id, BPF_TRACE_FEXIT, on_return));
    WEFT_TRY(add_trampoline(attachment, site, prototype.id, BPF_TRACE_FENTRY, on_entry));
    return attachment;
  };
  const auto by_kprobe = [&](uint32_t type) -> Result<Attachment> {
    Attachment attachment{trace::Method::kprobe};
    WEFT_TRY(add_kprobe(attachment, site, type, true, on_return));
    WEFT_TRY(add_kprobe(attachment, site, type, false, on_entry));
    return attachment;
  };
  return attach_by_best_method(kernel, site, needs_kprobe, by_fentry, by_kprobe);
}

}  // namespace weft::kernel
