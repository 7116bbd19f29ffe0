// Copies from the target's memory what explains a failure. BPF and ptrace both use it.
#pragma once

#include <linux/bpf.h>
#include <linux/netlink.h>

#include "capture/bpf/failure_report.h"
#include "capture/bpf/syscall_copies.h"

// The includer defines it: calls weft_measure_step until that returns 1, WEFT_MOST_MEASURING_STEPS times at
// most.
WEFT_INLINE void weft_measure_all(struct weft_report* report);

enum { WEFT_MEASURED_AT_ONCE = 256, WEFT_LOG_TAIL = 2048, WEFT_LARGEST_ATTRIBUTE = 4096 };

// Where the next part goes, with room for the largest. Null once there is none.
WEFT_INLINE __u8* weft_room(struct weft_report* report) {
  __u64 offset = report->head.data_size;
  if (offset >= WEFT_LAST_PART_OFFSET) return 0;  // NOLINT(modernize-use-nullptr)
  WEFT_PIN(offset);
  return report->data + offset % WEFT_LAST_PART_OFFSET;
}

WEFT_INLINE void weft_keep_part(struct weft_report* report, __u64 part, __u64 size) {
  report->head.offsets[part] = report->head.data_size & 0xffff;
  report->head.sizes[part] = size & 0xffff;
  report->head.data_size += size & 0xffff;
}

WEFT_INLINE void weft_add_bytes(struct weft_report* report, __u64 part, __u64 address, __u64 size) {
  __u8* room = weft_room(report);
  WEFT_PIN(size);
  if (!room || size > WEFT_LARGEST_PART) return;
  if (weft_read(report->head.call.tid, room, size, address)) weft_keep_part(report, part, size);
}

WEFT_INLINE void weft_add_string(struct weft_report* report, __u64 part, __u64 address, __u64 limit) {
  __u8* room = weft_room(report);
  const __u64 size = room ? weft_read_string(report->head.call.tid, room, limit + 1, address) : 0;
  if (size != 0) weft_keep_part(report, part, size - 1);
}

WEFT_INLINE int weft_measure_step(struct weft_report* report) {
  struct weft_measure* sums = &report->head.measure;
  if (sums->address == 0 && sums->list == 0) {
    sums->list = sums->next_list;
    sums->next_list = 0;
    sums->is_complete = sums->list == 0;
    return sums->list == 0;
  }
  if (sums->address == 0) {
    if (!weft_read(report->head.call.tid, &sums->address, sizeof sums->address, sums->list)) return 1;
    sums->list = sums->address != 0 ? sums->list + sizeof sums->address : 0;
    return 0;
  }
  __u8* room = report->data + sizeof report->data - WEFT_MEASURED_AT_ONCE;
  const __u64 size = weft_read_string(report->head.call.tid, room, WEFT_MEASURED_AT_ONCE, sums->address);
  if (size == 0) return 1;
  sums->address += size - 1;
  sums->length += size - 1;
  if (size == WEFT_MEASURED_AT_ONCE) return 0;
  const __u64 whole = sums->length + 1;
  sums->strings++;
  sums->bytes += whole;
  sums->bytes_after_too_long = whole > WEFT_LONGEST_EXEC_STRING ? 0 : sums->bytes_after_too_long + whole;
  if (whole > WEFT_LONGEST_EXEC_STRING) sums->too_long = whole;
  sums->address = sums->length = 0;
  return 0;
}

// The result of a connect that did not wait comes from getsockopt(SO_ERROR).
WEFT_INLINE __u32 weft_socket_error(const struct weft_call_head* call) {
  enum { kSocketLevel = 1, kErrorOption = 4 };
  __u32 error = 0;
  if ((call->arguments[1] & 0xffffffff) != kSocketLevel || (call->arguments[2] & 0xffffffff) != kErrorOption)
    return 0;
  return weft_read(call->tid, &error, sizeof error, call->arguments[3]) && error < 4096 ? error : 0;
}

struct weft_reply {
  __u64 address;
  __u64 size;  // 0 unless it looks like netlink's answer to a request
  __u32 error;
};

WEFT_INLINE void weft_find_reply(const struct weft_call_head* call, struct weft_reply* reply) {
  enum { kPeek = 2 };
  struct {
    struct nlmsghdr header;
    __s32 result;
  } start;
  __u64 size = call->result & 0x7fffffff;
  __u64 buffer[2] = {call->arguments[1], call->arguments[2]};  // as a `struct iovec`
  if (size < sizeof start || size % NLMSG_ALIGNTO != 0) return;
  if (call->number == __NR_recvfrom && (call->arguments[3] & kPeek) != 0) return;
  if (call->number == __NR_recvmsg) {
    __u64 vector = 0;
    if ((call->arguments[2] & kPeek) != 0 || !weft_read(call->tid, &vector, sizeof vector, buffer[0] + 16) ||
        !weft_read(call->tid, buffer, sizeof buffer, vector)) {
      return;
    }
  }
  if (buffer[1] < sizeof start || !weft_read(call->tid, &start, sizeof start, buffer[0])) return;
  if (start.header.nlmsg_type != NLMSG_ERROR && start.header.nlmsg_type != NLMSG_DONE) return;
  if (start.result > 0 || start.result < -4095 || start.header.nlmsg_len < sizeof start) return;
  if (size > buffer[1]) size = buffer[1];
  reply->address = buffer[0];
  reply->size = size < WEFT_LARGEST_PART ? size : WEFT_LARGEST_PART + 0UL;
  reply->error = -start.result & 0xfff;
}

// For a call that succeeded and whose interest is WEFT_MAY_CARRY_ERROR.
WEFT_INLINE void weft_find_carried_error(const struct weft_call_head* call, struct weft_reply* reply) {
  if (call->number == __NR_getsockopt) {
    reply->error = weft_socket_error(call);
  } else {
    weft_find_reply(call, reply);
  }
}

WEFT_INLINE void weft_copy_program(struct weft_report* report) {
  const struct weft_call_head* call = &report->head.call;
  // The start of `union bpf_attr` for BPF_PROG_LOAD.
  struct {
    __u32 type, instruction_count;
    __u64 instructions, licence;
    __u32 log_level, log_size;
    __u64 log;
  } load;
  if (call->arguments[2] < sizeof load || !weft_read(call->tid, &load, sizeof load, call->arguments[1]))
    return;
  if (load.log_level == 0) {
    weft_add_string(report, WEFT_LICENCE, load.licence, 127);
    weft_add_bytes(report, WEFT_INSTRUCTIONS, load.instructions,
                   load.instruction_count * sizeof(struct bpf_insn));
    return;
  }
  report->head.measure.address = load.log;
  weft_measure_all(report);
  const __u64 size = report->head.measure.bytes;
  if (size == 0 || size > load.log_size) return;
  weft_add_string(report, WEFT_KERNEL_WORDS, load.log + (size > WEFT_LOG_TAIL ? size - WEFT_LOG_TAIL : 0),
                  WEFT_LOG_TAIL);
}

WEFT_INLINE void weft_copy_perf_attribute(struct weft_report* report) {
  enum { kFirstSize = 64 };
  const __u64 address = report->head.call.arguments[0];
  __u32 size = 0;
  if (!weft_read(report->head.call.tid, &size, sizeof size, address + sizeof(__u32))) return;
  weft_add_bytes(report, WEFT_STRUCTURE, address,
                 size < kFirstSize || size > WEFT_LARGEST_ATTRIBUTE ? kFirstSize + 0U : size);
}

// The head has the call, with the copies that its plan asks for, and the error.
WEFT_INLINE void weft_copy_evidence(struct weft_report* report, const struct weft_call_plan* plan) {
  const struct weft_call_head* call = &report->head.call;
  for (__u64 number = 0; number < WEFT_CALL_COPIES; number++) {
    __u64 index = plan->copies[number].argument;
    WEFT_PIN(index);
    if (plan->copies[number].method == WEFT_COPY_STRING && call->statuses[number] == WEFT_COPY_CUT &&
        index < WEFT_CALL_ARGUMENTS) {
      weft_add_string(report, WEFT_LONG_STRINGS + number, call->arguments[index], WEFT_PATH_LIMIT);
    }
  }
  if (call->is_32_bit) return;
  if (call->number == __NR_perf_event_open) weft_copy_perf_attribute(report);
  if (call->number == __NR_bpf) {
    weft_add_bytes(report, WEFT_STRUCTURE, call->arguments[1], call->arguments[2] & 0xffffffff);
    if ((call->arguments[0] & 0xffffffff) == BPF_PROG_LOAD) weft_copy_program(report);
  }
  if (report->head.error == E2BIG && (call->number == __NR_execve || call->number == __NR_execveat)) {
    const int has_directory = call->number == __NR_execveat;
    report->head.measure.list = has_directory ? call->arguments[2] : call->arguments[1];
    report->head.measure.next_list = has_directory ? call->arguments[3] : call->arguments[2];
    weft_measure_all(report);
  }
}
