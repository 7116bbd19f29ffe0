#include "kernel/probes/system_call_sites.h"

#include "syscalls/table.h"

namespace weft::kernel {
namespace {

using symbols::KernelSite;
using syscalls::Form;

trace::TypeRef type_of(const syscalls::Parameter& parameter) {
  trace::TypeRef text = trace::pointer_to(trace::char_type());
  switch (parameter.form) {
    case Form::int32:
    case Form::descriptor:
    case Form::directory:
      return trace::integer_type(4, true);
    case Form::uint32:
    case Form::identity:
    case Form::hex32:
    case Form::mode:
    case Form::creation_mode:
      return trace::integer_type(4, false);
    case Form::constants:
      return parameter.constants->is_wide ? trace::integer_type(8, false) : trace::integer_type(4, true);
    case Form::int64:
      return trace::integer_type(8, true);
    case Form::uint64:
    case Form::hex64:
    case Form::fcntl_argument:
      return trace::integer_type(8, false);
    case Form::path:
    case Form::string:
      return text;
    case Form::strings:
      return trace::pointer_to(text);
    default:
      return trace::pointer_to(trace::void_type());
  }
}

// With the names that the kernel's own events have for the most common ones.
std::vector<std::string> names_of(const syscalls::Parameter& parameter) {
  if (parameter.name == "path") return {"path", "filename", "pathname"};
  if (parameter.name == "dirfd") return {"dirfd", "dfd"};
  return {std::string(parameter.name)};
}

}  // namespace

std::vector<KernelSite> system_call_sites() {
  std::vector<KernelSite> sites;
  for (const syscalls::Signature& signature : syscalls::all_signatures()) {
    KernelSite::SystemCall call{signature.number};
    for (const syscalls::Parameter& parameter : signature.parameters)
      call.arguments.push_back({names_of(parameter), type_of(parameter)});
    for (const bool is_exit : {false, true}) {
      call.is_exit = is_exit;
      sites.push_back(
          {.code = {.kind = symbols::CodeSite::Kind::function_entry,
                    .function = (is_exit ? "sys_exit_" : "sys_enter_") + std::string(signature.name)},
           .module = std::string(symbols::kKernelImage),
           .is_tracepoint = true,
           .group = "syscalls",
           .system_call = call});
    }
  }
  return sites;
}

}  // namespace weft::kernel
