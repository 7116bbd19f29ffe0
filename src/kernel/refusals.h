// Why the kernel will not run weft's BPF programs, in terms of what is missing.
#pragma once

#include <string_view>

#include "error/result.h"

namespace weft::kernel {

// Fails with `kernel.no_capability`, `kernel.no_bpf`, `kernel.no_btf` or `kernel.refused`.
Result<void> check_bpf_rights();

// The releases that brought what weft's programs use: typed access to the current task, and loops.
enum class BpfRelease : uint8_t { linux_5_11, linux_5_17 };
// Asks for the feature and not the version, since distributions add features to old kernels.
Result<void> check_bpf_is_from(BpfRelease release);

// `what` names the program or map, `number` is the errno, and `log` is the verifier's, if there is one.
Error explain_bpf_failure(std::string_view what, int number, std::string_view log);

// Whether the failure means that BPF is not to be had here, so that a lesser way is worth trying.
bool means_no_bpf(const Error& failure);

}  // namespace weft::kernel
