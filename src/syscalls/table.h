// Every x86-64 system call, with the names of its arguments and how to read them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "syscalls/constants.h"

namespace weft::syscalls {

constexpr size_t kMaxArguments = 6;

enum class Form : uint8_t {
  // Held in the register.
  int32,
  uint32,
  int64,
  uint64,
  identity,  // of a user or a group: unsigned, but for -1
  hex32,
  hex64,
  pointer,
  mode,
  creation_mode,  // means something only if the flags before it create a file
  constants,
  descriptor,
  directory,  // a descriptor or AT_FDCWD; a path right after it is relative to it
  // Behind a pointer.
  path,
  string,
  strings,
  buffer,  // its length is the next argument, or the result if the kernel fills it
  returned_path,
  io_vector,
  message,
  message_vector,  // its content is the 64-bit sum of the lengths that the call has moved
  socket_address,
  descriptor_pair,
  stat,
  statx,
  timespec,
  timeval,
  wait_status,
  signal_set,
  signal_action,
  resource_limit,
  poll_list,
  epoll_event,
  open_how,
  clone_arguments,
  fcntl_argument,
};

struct Parameter {
  std::string_view name;
  Form form = Form::int32;
  bool is_output = false;
  const Constants* constants = nullptr;

  [[nodiscard]] bool is_descriptor() const { return form == Form::descriptor || form == Form::directory; }
};

enum class Returns : uint8_t { number, descriptor, address, mode, registers, never };

enum Class : uint8_t { kFile = 1, kNetwork = 2, kProcess = 4, kMemory = 8, kSignal = 16 };

// What a call adds to the totals of its files.
enum class Effect : uint8_t { none, reads, writes, transfers, syncs };

struct Signature {
  uint32_t number = 0;
  std::string_view name;
  std::vector<Parameter> parameters;
  Returns returns = Returns::number;
  uint8_t classes = 0;
  Effect effect = Effect::none;

  [[nodiscard]] bool names_files() const;
};

std::span<const Signature> all_signatures();
// Null if there is none.
const Signature* signature_of(uint32_t number);

}  // namespace weft::syscalls
