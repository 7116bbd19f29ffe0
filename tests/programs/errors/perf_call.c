// perf_call NAME=NUMBER...: calls perf_event_open once with these arguments and attributes, and writes the
// records of its failure to standard output. Without any, it asks for its own CPU clock, which succeeds.
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <weft/perf_event.h>

#include "testing.h"

static union {
  struct perf_event_attr attr;
  unsigned char bytes[8192];
} room = {.attr = {.type = PERF_TYPE_SOFTWARE,
                   .size = sizeof room.attr,
                   .disabled = 1,
                   .exclude_kernel = 1,
                   .exclude_hv = 1}};

static struct perf_event_attr* attr = &room.attr;
static int pid, cpu = -1, group = -1;
static unsigned long flags;

static int open_plainly(int on_cpu) {
  const int event = (int)syscall(SYS_perf_event_open, &room.attr, 0, on_cpu, -1, 0);
  REQUIRE(event >= 0);
  return event;
}

static void use_up_descriptors(rlim_t limit) {
  REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}) == 0);
  while (dup(STDIN_FILENO) >= 0) continue;
}

#define ARGUMENT(wanted, action) \
  if (strcmp(name, #wanted) == 0) return (void)(action)
#define ATTRIBUTE(member) ARGUMENT(member, room.attr.member = value)

static void set(const char* name, unsigned long long value) {
  // clang-format off
  ATTRIBUTE(type); ATTRIBUTE(size); ATTRIBUTE(config); ATTRIBUTE(sample_period); ATTRIBUTE(sample_type);
  ATTRIBUTE(read_format); ATTRIBUTE(inherit); ATTRIBUTE(pinned); ATTRIBUTE(exclude_kernel); ATTRIBUTE(exclude_hv);
  ATTRIBUTE(freq); ATTRIBUTE(enable_on_exec); ATTRIBUTE(use_clockid); ATTRIBUTE(namespaces); ATTRIBUTE(aux_output);
  ATTRIBUTE(inherit_thread); ATTRIBUTE(remove_on_exec); ATTRIBUTE(sigtrap); ATTRIBUTE(__reserved_1);
  ATTRIBUTE(bp_type); ATTRIBUTE(bp_addr); ATTRIBUTE(bp_len); ATTRIBUTE(branch_sample_type); ATTRIBUTE(clockid);
  ATTRIBUTE(sample_regs_user); ATTRIBUTE(sample_regs_intr); ATTRIBUTE(sample_stack_user); ATTRIBUTE(sample_max_stack);
  ATTRIBUTE(exclude_callchain_kernel);
  // clang-format on
  ARGUMENT(pid, pid = (int)value);
  ARGUMENT(cpu, cpu = (int)value);
  ARGUMENT(group_fd, group = (int)value);
  ARGUMENT(flags, flags = value);
  ARGUMENT(attr, attr = (struct perf_event_attr*)value);
  ARGUMENT(byte_at, room.bytes[value] = 1);
  ARGUMENT(leader_on_cpu, group = open_plainly((int)value));
  ARGUMENT(another, open_plainly((int)value));
  ARGUMENT(descriptors, use_up_descriptors(value));
  REQUIRE(!"a known name");
}

int main(int argc, char** argv) {
  for (int index = 1; index < argc; index++) {
    const char* name = strsep(&argv[index], "=");
    set(name, strtoull(argv[index], NULL, 0));
  }
  unsigned char records[1024];
  struct weft_errors errors;
  weft_errors_start(&errors, records, sizeof records);
  const int status = weft_perf_event_open(attr, pid, cpu, group, flags, &errors) >= 0 ? 0 : errno;
  REQUIRE(errors.state == WEFT_ERRORS_COMPLETE &&
          write(STDOUT_FILENO, records, errors.size) == (ssize_t)errors.size);
  return status;
}
