// Writes over the memory that it shares with weft, while its threads hit probes.
#include <asm/prctl.h>
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "testing.h"

enum { kPage = 4096, kMostPages = 2048, kThreads = 24, kWordsPerPage = kPage / sizeof(uint32_t) };

static pthread_mutex_t locks[4];
static uint64_t seed;
static atomic_int finished;

PROBED long leaf(long number, const char* text) {
  pthread_mutex_lock(&locks[number % 4]);
  pthread_mutex_unlock(&locks[number % 4]);
  return number + text[0];
}

PROBED long relay(long number) { return leaf(number, &"some text"[number % 8]); }

PROBED long work(long number) {
  long result = number % 4 != 0 ? work(number - 1) : relay(number / 4);
  KEEP(result);
  return result;
}

static uint64_t next_random(uint64_t* state) {
  *state = *state * 6364136223846793005 + 1442695040888963407;
  return *state >> 24;
}

static char* own_slot(void) {
  static _Thread_local char* slot;
  if (slot == NULL) syscall(SYS_arch_prctl, ARCH_GET_GS, &slot);
  return slot;
}

struct mapping {
  char* begin;
  char* end;
  char permissions[5];
  unsigned long offset;
  char path[256];
};

static int next_mapping(FILE* maps, struct mapping* found) {
  char line[4400];
  found->path[0] = '\0';
  return fgets(line, sizeof line, maps) != NULL &&
         sscanf(line, "%p-%p %4s %lx %*s %*s %255s", (void**)&found->begin, (void**)&found->end,
                found->permissions, &found->offset, found->path) >= 4;
}

// The others are too many, and nobody looks at them.
static size_t find_used_pages(uint32_t** pages) {
  size_t count = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
  for (struct mapping it; next_mapping(maps, &it);) {
    if (strcmp(it.path, "/memfd:weft") != 0 || it.permissions[1] != 'w') continue;
    const size_t size = (size_t)(it.end - it.begin);
    unsigned char* is_used = calloc(size / kPage, 1);
    mincore(it.begin, size, is_used);
    for (size_t page = 0; page < size / kPage && count < kMostPages; page++)
      if (is_used[page] & 1) pages[count++] = (uint32_t*)(it.begin + page * kPage);
    free(is_used);
  }
  fclose(maps);
  return count;
}

// A neighbour's value, or one's own place, closes a cycle in a list.
static void spoil_word(uint32_t* page, uint64_t* state) {
  size_t index = next_random(state) % kWordsPerPage;
  if (next_random(state) % 4 != 0) {
    for (size_t steps = 0; page[index] == 0 && steps < kWordsPerPage; steps++)
      index = (index + 1) % kWordsPerPage;
  }
  const uint32_t values[] = {0,
                             UINT32_MAX,
                             INT32_MAX,
                             1U << next_random(state) % 32,
                             (uint32_t)next_random(state),
                             page[index] + 8 * (uint32_t)(next_random(state) % 17) - 64,
                             page[(index + next_random(state) % 32 - 16) % kWordsPerPage],
                             (uint32_t)((char*)&page[index & ~1UL] - own_slot())};
  const uint32_t value = values[next_random(state) % 8];
  page[index] = value;
  if (next_random(state) % 4 == 0) page[index ^ 1] = value;
}

static void spoil_page(uint32_t* page, uint64_t* state) {
  const int is_uniform = next_random(state) % 2;
  for (size_t index = 0; index < kWordsPerPage; index++)
    page[index] = is_uniform ? UINT32_MAX : (uint32_t)next_random(state);
}

// The last threads overwrite whole pages, which soon turns the probes off.
static void* work_and_scribble(void* argument) {
  const long number = (long)argument;
  uint64_t state = seed * kThreads + (uint64_t)number;
  uint32_t* pages[kMostPages];
  own_slot();
  for (long hit = 0; hit < 40; hit++) work(hit);
  const size_t count = find_used_pages(pages);
  for (long round = 0; round < 2 * number && count != 0; round++) {
    uint32_t* page = pages[next_random(&state) % count];
    (number < kThreads - 2 ? spoil_word : spoil_page)(page, &state);
    for (long hit = 0; hit < 4; hit++) work(round + hit);
  }
  finished++;
  return NULL;
}

static void end_thread(int signal_number, siginfo_t* info, void* context) {
  finished++;
  syscall(SYS_exit, 0);
}

static void ignore(int signal_number, siginfo_t* info, void* context) {}

// A thread may never come back from a probe or from a lock, so none is waited for long. The signal makes the
// keeper lead it out of its probe.
static void at_random(void) {
  handle(SIGUSR1, ignore, SA_RESTART);
  for (int number = SIGILL; number <= SIGSEGV; number++)
    if (number != SIGKILL && number != SIGUSR1) handle(number, end_thread, 0);
  for (long number = 0; number < kThreads; number++) {
    const int before = finished;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, work_and_scribble, (void*)number) == 0);
    for (int waits = 0; waits < 40 && finished == before; waits++) {
      usleep(500);
      pthread_kill(thread, SIGUSR1);
    }
  }
  _exit(0);
}

static char* _Atomic victim_slot;
static atomic_int signals_handled;

static void count_signal(int signal_number, siginfo_t* info, void* context) { signals_handled++; }

static void* hit_for_ever(void* unused) {
  victim_slot = own_slot();
  for (;;) leaf(1, "text");
  return NULL;
}

static void* clear_for_ever(void* unused) {
  for (;;) {
    *(volatile char*)victim_slot = 0;
    usleep(10);
  }
  return NULL;
}

// The first byte of a slot tells its thread to stop for the keeper.
static void hides_the_keepers_call(void) {
  pthread_t victim;
  pthread_t other;
  handle(SIGUSR1, count_signal, 0);
  REQUIRE(pthread_create(&victim, NULL, hit_for_ever, NULL) == 0);
  while (victim_slot == NULL) usleep(100);
  REQUIRE(pthread_create(&other, NULL, clear_for_ever, NULL) == 0);
  for (int sent = 1; sent <= 10; sent++) {
    pthread_kill(victim, SIGUSR1);
    while (signals_handled < sent) usleep(100);
  }
}

// One line for each descriptor, and for each shared mapping with whether it can be made writable.
static void lists_what_it_holds(void) {
  work(1);
  DIR* folder = opendir("/proc/self/fd");
  for (struct dirent* entry; (entry = readdir(folder)) != NULL;)
    if (entry->d_name[0] != '.' && atoi(entry->d_name) != dirfd(folder))
      printf("descriptor %s\n", entry->d_name);
  closedir(folder);
  FILE* maps = fopen("/proc/self/maps", "r");
  for (struct mapping it; next_mapping(maps, &it);) {
    if (it.permissions[3] != 's') continue;
    const int refused = mprotect(it.begin, (size_t)(it.end - it.begin), PROT_READ | PROT_WRITE);
    printf("%s %s\n", refused ? "read-only" : "writable", it.path);
  }
}

// The pages go, and the file keeps its size.
static void punches_holes(void) {
  for (long round = 0; round < 20; round++) {
    for (long hit = 0; hit < 100; hit++) work(hit);
    REQUIRE(madvise(own_slot(), 16 << 20, MADV_REMOVE) == 0);
    usleep(500);
  }
}

int main(int argc, char** argv) {
  static const struct variant variants[] = {VARIANT(at_random), VARIANT(hides_the_keepers_call),
                                            VARIANT(lists_what_it_holds), VARIANT(punches_holes)};
  seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
  say("ready");
  await_line();
  return RUN_VARIANT(argv, variants);
}
