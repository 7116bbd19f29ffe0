// The rules. The failure that one returns is the cause of the target's; success means that it found none.
//
// Each rule demands the errno that the kernel gives for it, so order matters only among rules with the same
// errno, and is the kernel's.
#pragma once

#include "features/why/failure.h"

namespace weft::why {

class Walker;
struct Path;

Result<void> examine_descriptors(const Failure& failure);
Result<void> examine_limits(const Failure& failure);
Result<void> examine_memory(const Failure& failure);
Result<void> examine_other_process(const Failure& failure);
Result<void> examine_privileges(const Failure& failure);
Result<void> examine_perf_event(Failure& failure);
Result<void> examine_bpf(Failure& failure);
Result<void> examine_netlink_reply(const Failure& failure);

Result<void> examine_paths(Walker& walker);
Result<void> examine_exec(Walker& walker, const Path& path, bool follows_link);
Result<void> examine_socket(Walker& walker);
// Of an Internet socket; `address` is a `sockaddr`.
Result<void> examine_connection(const Failure& failure, ByteView address);

// `capabilities` is any one of those that would do.
Error missing_capability(const Failure& failure, std::vector<std::string> capabilities);

}  // namespace weft::why
