#include "features/why/plans.h"

#include <unistd.h>

#include "capture/plan.h"
#include "features/why/failure.h"

namespace weft::why {
namespace {

using syscalls::Form;

constexpr uint16_t kShownBufferBytes = 32;

constexpr std::pair<weft_interest, std::string_view> kInterests[] = {
    {WEFT_MAY_CARRY_ERROR, "read recvfrom recvmsg getsockopt"},
    {WEFT_MAY_CHANGE_NAMESPACE, "unshare setns clone clone3"},
    {WEFT_CREATES, "creat mkdir mkdirat mknod mknodat symlink symlinkat link linkat"},
    {WEFT_MAY_CREATE, "open openat"},
    {WEFT_ALTERS,
     "unlink unlinkat rmdir chmod fchmodat fchmodat2 chown lchown fchownat setxattr lsetxattr removexattr "
     "lremovexattr mount umount2 mount_setattr"},
    {WEFT_RENAMES, "rename renameat renameat2 move_mount"}};

weft_interest interest_in(std::string_view call) {
  for (const auto& [interest, calls] : kInterests) {
    for (const std::string_view name : split(calls)) {
      if (name == call) return interest;
    }
  }
  return WEFT_NO_INTEREST;
}

void plan_call(weft_failure_plan& plan, const syscalls::Signature& signature) {
  std::vector<uint8_t> files;
  std::vector<uint8_t> paths;
  Form previous = Form::int32;
  for (uint8_t index = 0; const syscalls::Parameter& parameter : signature.parameters) {
    const bool may_name_file =
        parameter.form == Form::path || (parameter.form == Form::socket_address && !parameter.is_output);
    if (parameter.is_descriptor()) files.push_back(index);
    if (may_name_file && previous != Form::directory) files.push_back(WEFT_WORKING_DIRECTORY);
    if (parameter.form == Form::path) paths.push_back(index);
    previous = parameter.form;
    index++;
  }
  // For an interpreter whose path is relative.
  if (signature.name.starts_with("execve")) files.push_back(WEFT_WORKING_DIRECTORY);
  files.resize(2, WEFT_NO_ARGUMENT);
  paths.resize(2, WEFT_NO_ARGUMENT);
  plan = {{files[0], files[1]}, {paths[0], paths[1]}, static_cast<uint8_t>(interest_in(signature.name))};
}

}  // namespace

std::shared_ptr<const weft_failure_plans> plan_failures(bool wants_routine) {
  const auto plans = std::make_shared<weft_failure_plans>();
  plans->own_mount_namespace = namespace_of(getpid(), "mnt");
  plans->wants_routine = wants_routine ? 1 : 0;
  plans->copies = capture::plan_capture(*capture::Selection::parse({}), kShownBufferBytes, false);
  for (uint32_t number = 0; weft_failure_plan & plan : plans->calls) {
    const syscalls::Signature* signature = syscalls::signature_of(number++);
    plan_call(plan, signature != nullptr ? *signature : syscalls::Signature{});
  }
  return plans;
}

}  // namespace weft::why
