// Copies what a call's arguments point to, as its plan says. BPF and ptrace both use it.
#pragma once

#include "capture/bpf/syscall_capture.h"

#define WEFT_INLINE static inline __attribute__((always_inline))
// Makes the compiler test and use one register, so that the verifier learns its bounds.
#define WEFT_PIN(value) __asm__ volatile("" : "+r"(value))

// The includer defines these two. This one returns whether it read all.
WEFT_INLINE int weft_read(__s32 tid, void* to, __u64 size, __u64 address);
// Returns the length with the terminator, which it always stores, or 0.
WEFT_INLINE __u64 weft_read_string(__s32 tid, void* to, __u64 size, __u64 address);

enum { WEFT_LAST_COPY_OFFSET = WEFT_CALL_DATA_SIZE - WEFT_LARGEST_COPY - 2 };

WEFT_INLINE __u8 weft_append_bytes(struct weft_call* call, __u64 address, __u64 length, __u64 limit) {
  __u64 offset = call->head.data_size;
  __u64 size = length < limit ? length : limit;
  WEFT_PIN(offset);
  WEFT_PIN(size);
  if (offset > WEFT_LAST_COPY_OFFSET || size > WEFT_LARGEST_COPY) return WEFT_COPY_CUT;
  if (size != 0 && !weft_read(call->head.tid, call->data + offset, size, address))
    return WEFT_COPY_UNREADABLE;
  call->head.data_size = (offset + size) & 0xffff;
  return size < length ? WEFT_COPY_CUT : WEFT_COPIED;
}

WEFT_INLINE __u8 weft_append_string(struct weft_call* call, __u64 address, __u64 terminators) {
  __u64 offset = call->head.data_size;
  WEFT_PIN(offset);
  if (offset > WEFT_LAST_COPY_OFFSET) return WEFT_COPY_CUT;
  // One more than is kept, to tell whether there is more.
  const __u64 length = weft_read_string(call->head.tid, call->data + offset, WEFT_LARGEST_COPY + 2, address);
  if (length == 0) return WEFT_COPY_UNREADABLE;
  const int is_cut = length > WEFT_LARGEST_COPY + 1;
  call->head.data_size = (offset + length - (is_cut ? 2 : 1 - terminators)) & 0xffff;
  return is_cut ? WEFT_COPY_CUT : WEFT_COPIED;
}

WEFT_INLINE __u8 weft_append_strings(struct weft_call* call, __u64 list) {
  for (__u64 index = 0; index <= WEFT_MOST_STRINGS; index++) {
    __u64 address = 0;
    if (!weft_read(call->head.tid, &address, sizeof address, list + index * sizeof address))
      return WEFT_COPY_UNREADABLE;
    if (address == 0) return WEFT_COPIED;
    if (index == WEFT_MOST_STRINGS) break;
    const __u8 status = weft_append_string(call, address, 1);
    if (status != WEFT_COPIED) return status;
  }
  return WEFT_COPY_CUT;
}

WEFT_INLINE __u8 weft_append_vector(struct weft_call* call, const struct weft_copy* copy, __u64 address,
                                    __u64 count, __u64 filled) {
  __u64 first[2] = {0, 0};  // a `struct iovec`
  if (count != 0 && !weft_read(call->head.tid, first, sizeof first, address)) return WEFT_COPY_UNREADABLE;
  const int has_more = copy->is_at_exit ? filled > first[1] : count > 1;
  const __u64 length = copy->is_at_exit && filled < first[1] ? filled : first[1];
  const __u8 status = weft_append_bytes(call, first[0], length, copy->limit);
  return status == WEFT_COPIED && has_more ? WEFT_COPY_CUT & 0xff : status;
}

WEFT_INLINE __u8 weft_append_message_lengths(struct weft_call* call, __u64 address, __u64 count) {
  // The kernel's UIO_MAXIOV, and the layout of `struct mmsghdr`.
  enum { kMostMessages = 1024, kMessageSize = 64, kLengthOffset = 56 };
  __u64 sum = 0;
  for (__u64 index = 0; index < kMostMessages && index < count; index++) {
    __u32 length = 0;
    if (!weft_read(call->head.tid, &length, sizeof length, address + index * kMessageSize + kLengthOffset))
      return WEFT_COPY_UNREADABLE;
    sum += length;
  }
  __u64 offset = call->head.data_size;
  WEFT_PIN(offset);
  if (offset > WEFT_LAST_COPY_OFFSET) return WEFT_COPY_UNREADABLE;
  __builtin_memcpy(call->data + offset, &sum, sizeof sum);
  call->head.data_size = (offset + sizeof sum) & 0xffff;
  return WEFT_COPIED;
}

WEFT_INLINE __u8 weft_append(struct weft_call* call, const struct weft_copy* copy) {
  __u64 index = copy->argument;
  WEFT_PIN(index);
  if (index >= WEFT_CALL_ARGUMENTS) return WEFT_NOT_COPIED;
  const __u64 address = call->head.arguments[index];
  if (address == 0) return WEFT_NOT_COPIED;
  const __u64 next = index < WEFT_CALL_ARGUMENTS - 1 ? call->head.arguments[index + 1] : 0;
  const __u64 filled = call->head.result & 0x7fffffff;
  __u64 length = copy->limit;
  __u64 words[2] = {0, 0};
  switch (copy->method) {
    case WEFT_COPY_STRING:
      return weft_append_string(call, address, 0);
    case WEFT_COPY_STRINGS:
      return weft_append_strings(call, address);
    case WEFT_COPY_IO_VECTOR:
      return weft_append_vector(call, copy, address, next & 0xffffffff, filled);
    case WEFT_COPY_MESSAGE:
      // The vector and its length follow the name and its length.
      if (!weft_read(call->head.tid, words, sizeof words, address + sizeof words))
        return WEFT_COPY_UNREADABLE;
      return weft_append_vector(call, copy, words[0], words[1], filled);
    case WEFT_COPY_MESSAGE_LENGTHS:
      return weft_append_message_lengths(call, address, filled);
    case WEFT_COPY_BUFFER:
      // With MSG_TRUNC, for one, the result is more than was filled.
      length = copy->is_at_exit && filled < next ? filled : next & 0xffffffff;
      break;
    case WEFT_COPY_POLL_LIST:
      length = (next & 0xffffffff) * 8;
      break;
    case WEFT_COPY_FILLED_ADDRESS:
      if (!weft_read(call->head.tid, words, sizeof(__u32), next)) return WEFT_COPY_UNREADABLE;
      length = words[0];
      break;
    case WEFT_COPY_LOCK:
      // F_GETLK to F_SETLKW, and F_OFD_GETLK to F_OFD_SETLKW.
      words[0] = call->head.arguments[1] & 0xffffffff;
      if (words[0] - 5 > 2 && words[0] - 36 > 2) return WEFT_NOT_COPIED;
      break;
    default:
      break;
  }
  return weft_append_bytes(call, address, length, copy->limit);
}

// Does the copy of this number. If it fails, it leaves no data.
WEFT_INLINE void weft_do_copy(struct weft_call* call, const struct weft_copy* copy, __u64 number) {
  const __u32 start = call->head.data_size;
  const __u8 status = weft_append(call, copy);
  if (status == WEFT_COPY_UNREADABLE) call->head.data_size = start;
  call->head.statuses[number] = status;
  call->head.offsets[number] = start & 0xffff;
  call->head.sizes[number] = (call->head.data_size - start) & 0xffff;
}

WEFT_INLINE void weft_clear_copies(struct weft_call* call) {
  call->head.data_size = 0;
  for (int number = 0; number < WEFT_CALL_COPIES; number++) call->head.statuses[number] = WEFT_NOT_COPIED;
}

// BPF cannot read a page that the program has yet to touch, but by the exit the kernel has touched it.
WEFT_INLINE int weft_is_due_at_exit(const struct weft_call* call, const struct weft_copy* copy,
                                    __u64 number) {
  if (copy->is_at_exit) return call->head.result >= 0;
  return call->head.entry_ns == 0 || call->head.statuses[number] == WEFT_COPY_UNREADABLE;
}
