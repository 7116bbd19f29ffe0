// The target for tracers of system calls. It times its own loop, so that no tracer's start-up counts.
// Usage: calls getppid|pwrite64|chmod CALLS THREADS RESULT_FILE, where THREADS is 1
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// The median batch counts, so that time in which another process has the core does not.
enum { kBatches = 500 };

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) - (*(const double*)left < *(const double*)right);
}

int main(int argc, char** argv) {
  if (argc != 5 || atol(argv[2]) < 1 || atol(argv[2]) % kBatches != 0 || atoi(argv[3]) != 1) return 2;
  // Nothing else in the program makes any of these calls.
  const long number = strcmp(argv[1], "pwrite64") == 0 ? SYS_pwrite64
                      : strcmp(argv[1], "chmod") == 0  ? SYS_chmod
                                                       : SYS_getppid;
  const long calls = atol(argv[2]);
  const int sink = open("/dev/null", O_WRONLY);
  char text[64];
  memset(text, 'x', sizeof text);
  const char* changed = "a-file-with-a-long-name.txt";
  if (number == SYS_chmod) close(creat(changed, 0600));
  const long first = number == SYS_chmod ? (long)changed : sink;
  const long second = number == SYS_chmod ? 0600 : (long)text;

  double batch_ns[kBatches];
  for (int batch = 0; batch < kBatches; batch++) {
    const double start = now_ns();
    for (long call = 0; call < calls / kBatches; call++) {
      if (syscall(number, first, second, sizeof text, 0) < 0) return 1;
    }
    batch_ns[batch] = now_ns() - start;
  }
  qsort(batch_ns, kBatches, sizeof batch_ns[0], compare);
  const double ns_per_call = batch_ns[kBatches / 2] * kBatches / (double)calls;

  FILE* file = fopen(argv[4], "w");
  return file == NULL || fprintf(file, "%.4f\n", ns_per_call) < 0 || fclose(file) != 0;
}
