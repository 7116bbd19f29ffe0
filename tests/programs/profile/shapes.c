// shapes MODE: uses CPU time in a place that is hard to sample or to unwind from.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "profile/spin.h"

static char** words;

PROBED void leaf(void) { spin(100); }

PROBED void handler(int number, siginfo_t* info, void* context) {
  leaf();
  KEEP(0);
}

PROBED void in_handler(void) {
  handle(SIGUSR1, handler, 0);
  raise(SIGUSR1);
  KEEP(0);
}

PROBED void descend(int depth) {
  char room[200];
  KEEP(room);
  depth == 0 ? leaf() : descend(depth - 1);
  KEEP(room);
}

PROBED void deep(void) { descend(atoi(words[2])); }

PROBED void realigned(void) {
  _Alignas(64) char fixed[64];
  char variable[strlen(words[1])];
  KEEP(fixed);
  KEEP(variable);
  leaf();
  KEEP(0);
}

PROBED void in_vdso(void) {
  struct timespec now;
  FOR_CPU_TIME(150) {
    for (int step = 0; step < 10000; step++) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  }
}

PROBED void in_stub(void) {
  FOR_CPU_TIME(400) {
    for (int step = 0; step < 100000; step++) KEEP(labs(step));
  }
}

PROBED void plugins(void) {
  for (char** path = words + 2; *path != NULL; path++) {
    void* library = dlopen(*path, RTLD_NOW);
    REQUIRE(library != NULL);
    ((void (*)(void))dlsym(library, "run"))();
    dlclose(library);
  }
}

PROBED void in_child(void) { spin(100); }

PROBED void family(void) {
  if (fork() == 0) {
    in_child();
    execv(words[2], words + 2);
  }
  wait(NULL);
  leaf();
}

PROBED void replaced(void) {
  leaf();
  execv(words[2], words + 2);
}

PROBED void* early_thread(void* gate) {
  pthread_barrier_wait(gate);
  spin(100);
  return NULL;
}

PROBED void* late_thread(void* unused) {
  spin(100);
  return NULL;
}

PROBED void threads(void) {
  pthread_barrier_t gate;
  pthread_t early;
  pthread_t late;
  pthread_barrier_init(&gate, NULL, 2);
  pthread_create(&early, NULL, early_thread, &gate);
  pthread_setname_np(early, "early");
  say("ready");
  await_line();
  pthread_barrier_wait(&gate);
  pthread_create(&late, NULL, late_thread, NULL);
  pthread_join(early, NULL);
  pthread_join(late, NULL);
}

PROBED void touch(long pages) {
  char* memory = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
  for (long page = 0; page < pages; page++) memory[page * 4096] = 1;
  KEEP(memory);
}

PROBED void faults(void) { touch(atol(words[2])); }

// Each line of input makes it take 1,000 page faults and spin for 100 ms.
PROBED void on_request(void) {
  for (say("ready"); await_line(); say("done")) {
    touch(1000);
    leaf();
  }
}

PROBED void forever(void) {
  for (say("ready");;) leaf();
}

int main(int count, char** values) {
#define MODE(name) \
  if (strcmp(values[1], #name) == 0) name()
  REQUIRE(count >= 2);
  words = values;
  MODE(in_handler);
  MODE(deep);
  MODE(realigned);
  MODE(in_vdso);
  MODE(in_stub);
  MODE(plugins);
  MODE(family);
  MODE(replaced);
  MODE(threads);
  MODE(faults);
  MODE(on_request);
  MODE(forever);
  return 0;
}
