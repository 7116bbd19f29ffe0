// How a BPF program reads the current thread's system call.
#pragma once

#include "capture/bpf/kernel_types.h"
#include "capture/bpf/syscall_copies.h"
#include "kernel/bpf/process_filter.h"

enum { TS_COMPAT = 2 };  // in thread_info.status: the call at hand is a 32-bit one

WEFT_INLINE int weft_read(__s32 tid __attribute__((unused)), void* to, __u64 size, __u64 address) {
  return bpf_probe_read_user(to, size, (const void*)address) == 0;
}

WEFT_INLINE __u64 weft_read_string(__s32 tid __attribute__((unused)), void* to, __u64 size, __u64 address) {
  const long length = bpf_probe_read_user_str(to, size, (const void*)address);
  return length > 0 ? length : 0;
}

// Not static, so that the verifier goes through it once and not once for each caller.
__noinline int weft_copy(struct weft_call* call, const struct weft_copy* copy, __u64 number) {
  if (call && copy && number < WEFT_CALL_COPIES) weft_do_copy(call, copy, number);
  return 0;
}

WEFT_INLINE void copy_argument(struct weft_call* call, struct weft_copy copy, __u64 number) {
  weft_copy(call, &copy, number);
}

WEFT_INLINE __u8 is_in_32_bit_call(void) {
  return (bpf_get_current_task_btf()->thread_info.status & TS_COMPAT) != 0;
}

WEFT_INLINE void begin(struct weft_call* call, __u64 ids, struct pt_regs* regs, __u32 number,
                       __u8 is_32_bit) {
  __u64* arguments = call->head.arguments;
  call->head.pid = (__s32)(ids >> 32);
  call->head.tid = (__s32)ids;
  call->head.number = number;
  call->head.is_32_bit = is_32_bit;
  call->head.entry_ns = 0;
  arguments[0] = regs->di;
  arguments[1] = regs->si;
  arguments[2] = regs->dx;
  arguments[3] = regs->r10;
  arguments[4] = regs->r8;
  arguments[5] = regs->r9;
  if (is_32_bit) {
    arguments[4] = (__u32)arguments[0];
    arguments[3] = (__u32)arguments[1];
    arguments[2] = (__u32)arguments[2];
    arguments[0] = (__u32)regs->bx;
    arguments[1] = (__u32)regs->cx;
    arguments[5] = (__u32)regs->bp;
  }
  weft_clear_copies(call);
}
