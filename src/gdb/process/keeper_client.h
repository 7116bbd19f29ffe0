// The keeper, as the parts of a debugging session ask it about their process.
#pragma once

#include "process/keeper_link.h"

namespace weft::gdb {

struct KeeperClient {
  Result<std::vector<uint64_t>> ask(process::debug::Request request) const {
    return link.ask(process::Debug{target, std::move(request)});
  }
  Result<Bytes> ask_for_bytes(process::debug::Request request) const {
    return process::debug::unpack(WEFT_TRY(ask(std::move(request))));
  }

  process::KeeperLink& link;
  int32_t pid = 0;
  process::TargetId target = 0;  // 0 while the keeper does not trace the process
  std::optional<uint64_t> memory_limit;
};

}  // namespace weft::gdb
