#include "perf_facts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// PROC_USER_INIT_INO, which is fixed.
static const ino_t kFirstUserNamespace = 0xeffffffd;
static const char kUnits[] = "/sys/bus/event_source/devices";

struct path {
  char text[PATH_MAX];
};

static struct path path_of(pid_t thread, const char* file) {
  struct path path;
  snprintf(path.text, sizeof path.text, "/proc/%d/%s", thread, file);
  if (thread == 0) snprintf(path.text, sizeof path.text, "/proc/thread-self/%s", file);
  return path;
}

static bool read_text(const char* path, char* text, size_t size) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const ssize_t length = read(file, text, size - 1);
  close(file);
  text[length > 0 ? length : 0] = '\0';
  return length > 0;
}

static bool number_after(const char* text, const char* label, int base, uint64_t* number) {
  const char* found = strstr(text, label);
  if (found != NULL) *number = strtoull(found + strlen(label), NULL, base);
  return found != NULL;
}

static ino_t namespace_of(pid_t thread, const char* kind) {
  struct stat status;
  return stat(path_of(thread, kind).text, &status) == 0 ? status.st_ino : 0;
}

int64_t weft_perf_number_in(const char* path, int64_t fallback) {
  char text[32];
  return read_text(path, text, sizeof text) ? strtoll(text, NULL, 10) : fallback;
}

bool weft_perf_credentials_of(pid_t thread, struct weft_perf_credentials* credentials) {
  char status[8192];
  uint64_t uid = 0;
  if (!read_text(path_of(thread, "status").text, status, sizeof status) ||
      !number_after(status, "\nUid:", 10, &uid) ||
      !number_after(status, "\nCapEff:", 16, &credentials->capabilities)) {
    return false;
  }
  credentials->uid = (uid_t)uid;
  const ino_t users = namespace_of(thread, "ns/user");
  if (users != 0 && users != kFirstUserNamespace) credentials->capabilities = 0;
  return true;
}

// A process at its limit cannot open a file of /proc.
bool weft_perf_descriptor_limit_of(pid_t thread, uint64_t* limit) {
  if (thread == 0) return (*limit = (uint64_t)sysconf(_SC_OPEN_MAX)) != UINT64_MAX;
  char limits[4096];
  return read_text(path_of(thread, "limits").text, limits, sizeof limits) &&
         number_after(limits, "\nMax open files", 10, limit);
}

bool weft_perf_shares_process_ids(pid_t thread) {
  return namespace_of(thread, "ns/pid") == namespace_of(0, "ns/pid");
}

enum weft_perf_descriptor weft_perf_descriptor_of(pid_t thread, int descriptor, char file[PATH_MAX]) {
  char name[32];
  snprintf(name, sizeof name, "fd/%d", descriptor);
  const ssize_t size = readlink(path_of(thread, name).text, file, PATH_MAX - 1);
  file[size > 0 ? size : 0] = '\0';
  if (size > 0) return strcmp(file, "anon_inode:[perf_event]") == 0 ? WEFT_PERF_EVENT : WEFT_PERF_OTHER_FILE;
  // A thread that has ended has no directory any more, and no descriptors.
  const bool is_closed = errno == ENOENT && access(path_of(thread, "cwd").text, F_OK) == 0;
  return is_closed || descriptor < 0 ? WEFT_PERF_CLOSED : WEFT_PERF_UNSEEN;
}

int64_t weft_perf_last_cpu(void) {
  char ranges[1024];
  if (!read_text("/sys/devices/system/cpu/possible", ranges, sizeof ranges)) return INT_MAX;
  size_t start = strcspn(ranges, "\n");
  while (start > 0 && ranges[start - 1] != '-' && ranges[start - 1] != ',') start--;
  return strtoll(ranges + start, NULL, 10);
}

static struct path unit_file(const char* unit, const char* file) {
  struct path path;
  snprintf(path.text, sizeof path.text, "%s/%s/%s", kUnits, unit, file);
  return path;
}

struct weft_perf_unit weft_perf_unit_for(uint32_t type) {
  struct weft_perf_unit unit = {.most_precise = -1};
  DIR* units = opendir(kUnits);
  if (units == NULL) return unit;
  for (const struct dirent* entry; unit.name[0] == '\0' && (entry = readdir(units)) != NULL;) {
    if (weft_perf_number_in(unit_file(entry->d_name, "type").text, -1) != type) continue;
    snprintf(unit.name, sizeof unit.name, "%s", entry->d_name);
    unit.counts_whole_cpus_only = access(unit_file(unit.name, "cpumask").text, F_OK) == 0;
    unit.most_precise = weft_perf_number_in(unit_file(unit.name, "caps/max_precise").text, -1);
  }
  closedir(units);
  return unit;
}

// The group's descriptor is the first thing checked after the attributes, and this one is never open.
int weft_perf_ask(struct perf_event_attr attr, unsigned long flags) {
  attr.type = PERF_TYPE_SOFTWARE;
  attr.size = sizeof attr;
  attr.exclude_kernel = attr.exclude_hv = 1;
  syscall(SYS_perf_event_open, &attr, 0, 0, -2, flags);
  return errno == EBADF || errno == EMFILE ? 0 : errno;
}

uint32_t weft_perf_kernel_attr_size(void) {
  struct perf_event_attr attr = {.size = 1};
  syscall(SYS_perf_event_open, &attr, 0, 0, -2, 0);
  return errno == E2BIG ? attr.size : 0;
}
