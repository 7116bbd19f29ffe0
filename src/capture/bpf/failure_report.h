// What is taken from a thread at the moment that its call fails, by BPF or through /proc. It is C and C++.
#pragma once

#include <asm/unistd_64.h>
#include <linux/errno.h>

#include "capture/bpf/syscall_capture.h"

enum {
  WEFT_MOST_GROUPS = 64,
  WEFT_MOST_ID_RANGES = 5,
  WEFT_LIMITS = 16,
  WEFT_PATH_LIMIT = 4096,  // with the terminator
  WEFT_LONGEST_EXEC_STRING = 32 * 4096,
  WEFT_LARGEST_PART = 8192,
  WEFT_LAST_PART_OFFSET = 16384,
  WEFT_MOST_MEASURING_STEPS = 1 << 19,
  WEFT_FAILURE_PLANS = 512,  // the last is for calls that are not known
  WEFT_NAME_CHANGES = 4096,
};

// The ids of weft's user namespace that the thread's maps. With more ranges than fit, take all for mapped.
struct weft_id_map {
  __u32 count;
  struct {
    __u32 first;
    __u32 count;
  } ranges[WEFT_MOST_ID_RANGES];
};

struct weft_credentials {
  __u64 effective_capabilities;
  __u64 permitted_capabilities;
  __u32 uid, euid, fsuid, gid, fsgid;
  __u32 group_count;  // may be more than fit
  __u32 groups[WEFT_MOST_GROUPS];
  struct weft_id_map uid_map, gid_map;
};

// The first two are the call's descriptors, or the directories at which its paths start.
enum weft_file_slot { WEFT_FIRST_FILE, WEFT_SECOND_FILE, WEFT_ROOT_FILE, WEFT_FILE_SLOTS };
enum weft_file_state { WEFT_FILE_UNKNOWN, WEFT_FILE_CLOSED, WEFT_FILE_OPEN };

struct weft_file {
  __u64 inode;
  __s64 position;
  __s64 size;
  __u32 mount;
  __u32 open_flags;
  __u32 mode;
  __u8 state;
  __u8 is_removed;
  __u8 is_on_noexec_mount;
  __u8 has_whole_name;
};

struct weft_scene {
  struct weft_credentials credentials;
  struct weft_file files[WEFT_FILE_SLOTS];
  struct {
    __u64 soft;
    __u64 hard;
  } limits[WEFT_LIMITS];
  __u64 mapped_pages, data_pages, locked_pages;
  __u64 tasks_of_user;
  __u32 mappings;
  __u32 user_namespace, mount_namespace, net_namespace, pid_namespace;
  __u32 seccomp_mode;
};

// Adds up strings: an exec's arguments and environment, or the verifier's log.
struct weft_measure {
  __u64 list, next_list;  // of pointers
  __u64 address, length;  // within a string
  __u64 strings, bytes;
  __u64 too_long;  // the size of the last string that exec would refuse
  __u64 bytes_after_too_long;
  __u64 is_complete;
};

enum weft_part {
  WEFT_CALL_DATA,
  // For each slot, the names from its file up to the top of its mount namespace, each with its terminator.
  WEFT_FILE_NAMES,
  // For each copy of the call that is a string and was cut, up to WEFT_PATH_LIMIT characters of it.
  WEFT_LONG_STRINGS = WEFT_FILE_NAMES + WEFT_FILE_SLOTS,
  WEFT_STRUCTURE = WEFT_LONG_STRINGS + WEFT_CALL_COPIES,  // an attribute, or a netlink reply
  WEFT_KERNEL_WORDS,  // the end of the verifier's log, or a netlink message that was not asked for
  WEFT_INSTRUCTIONS,
  WEFT_LICENCE,
  WEFT_PARTS,
};

struct weft_report_head {
  struct weft_call_head call;
  struct weft_scene scene;
  struct weft_measure measure;
  __u32 error;  // 0: no failure, but the thread has entered another mount namespace
  __u32 is_launching;
  __u32 data_size;
  __u16 offsets[WEFT_PARTS];
  __u16 sizes[WEFT_PARTS];
};

// It is sent without the data that it does not use.
struct weft_report {
  struct weft_report_head head;
  __u8 data[WEFT_LAST_PART_OFFSET + WEFT_LARGEST_PART];
};

enum { WEFT_NO_ARGUMENT = 0xff, WEFT_WORKING_DIRECTORY = 0xfe };

// Why a call matters although it succeeds.
enum weft_interest {
  WEFT_NO_INTEREST = 0,
  WEFT_MAY_CARRY_ERROR,
  WEFT_MAY_CHANGE_NAMESPACE,
  WEFT_CREATES,     // its last path
  WEFT_MAY_CREATE,  // its path, if the flags after it say so
  WEFT_ALTERS,
  WEFT_RENAMES,
};

struct weft_failure_plan {
  __u8 files[2];  // the argument that holds each slot's descriptor
  __u8 paths[2];
  __u8 interest;
  __u8 unused[3];
};

struct weft_failure_plans {
  struct weft_failure_plan calls[WEFT_FAILURE_PLANS];
  __u32 own_mount_namespace;
  __u32 wants_routine;
  struct weft_capture_plan copies;
};

static inline const struct weft_failure_plan* weft_failure_plan_of(const struct weft_failure_plans* plans,
                                                                   __u64 number, __u8 is_32_bit) {
  if (number >= WEFT_FAILURE_PLANS || is_32_bit) number = WEFT_FAILURE_PLANS - 1;
  __asm__("" : "+r"(number));  // the verifier must see the mask
  return &plans->calls[number & (WEFT_FAILURE_PLANS - 1)];
}

enum weft_routine {
  WEFT_NOT_ROUTINE = 0,
  WEFT_WOULD_BLOCK,
  WEFT_INTERRUPTED,
  WEFT_WAIT_ENDED,
  WEFT_FEATURE_TEST,
  WEFT_LIBRARY_SEARCH,
  WEFT_LOCALE_SEARCH,
  WEFT_COMMAND_SEARCH,
  WEFT_ROUTINES,
};

static inline int weft_may_start_task(__u32 number) {
  return number == __NR_clone || number == __NR_clone3 || number == __NR_fork || number == __NR_vfork ||
         number == __NR_execve;
}

// EAGAIN from these calls means a limit or another's lock, and not that a descriptor has yet to become ready.
static inline int weft_again_means_refusal(__u32 number) {
  switch (number) {
    case __NR_mmap:
    case __NR_mremap:
    case __NR_mlock:
    case __NR_mlock2:
    case __NR_io_setup:
    case __NR_timer_create:
    case __NR_rt_sigqueueinfo:
    case __NR_rt_tgsigqueueinfo:
    case __NR_tkill:
    case __NR_tgkill:
    case __NR_flock:
    case __NR_fcntl:
    case __NR_open:
    case __NR_openat:
      return 1;
    default:
      return weft_may_start_task(number);
  }
}

// The routine failures that their call and their errno give away.
static inline enum weft_routine weft_routine_of(__u32 number, __u32 error, __u64 first_argument,
                                                __u64 second_argument) {
  enum { kFirstRestartCode = 512, kLastRestartCode = 516, kGetTerminal = 0x5401, kGetWindow = 0x5413 };
  enum { kReadCapabilityBound = 23 };
  if (error == EINTR || (error >= kFirstRestartCode && error <= kLastRestartCode)) return WEFT_INTERRUPTED;
  if (error == EAGAIN) return weft_again_means_refusal(number) ? WEFT_NOT_ROUTINE : WEFT_WOULD_BLOCK;
  if (error == ECHILD || (error == ETIMEDOUT && number == __NR_futex)) return WEFT_WAIT_ENDED;
  const __u32 request = second_argument & 0xffffffff;
  const int tests_feature =
      (error == ENOTTY && number == __NR_ioctl && (request == kGetTerminal || request == kGetWindow)) ||
      (error == ESPIPE && number == __NR_lseek && second_argument == 0) ||
      (error == EINVAL && (number == __NR_readlink || number == __NR_arch_prctl)) ||
      (error == EINVAL && number == __NR_prctl && first_argument == kReadCapabilityBound) ||
      (error == ENODATA && number >= __NR_getxattr && number <= __NR_fgetxattr);
  return tests_feature ? WEFT_FEATURE_TEST : WEFT_NOT_ROUTINE;
}

// When a watched thread last created or altered a file of some name.
struct weft_name_change {
  __u64 hash;
  __u64 time_ns;
};

// A name is hashed from its last character backwards, and only so far.
enum { WEFT_HASHED_CHARACTERS = 24 };
static inline __u64 weft_hash_step(__u64 hash, __u8 character) { return hash * 1000003 + character; }

struct weft_failure_state {
  __u64 lost;
  __u64 routine[WEFT_ROUTINES];
  struct weft_name_change created[WEFT_NAME_CHANGES];
  struct weft_name_change altered[WEFT_NAME_CHANGES];
};
