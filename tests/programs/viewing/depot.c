// A little of all that the commands show, in numbers that can be counted from here. With an argument it ends
// badly: "crash" or "deadlock".
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>

#include "testing.h"

struct parcel {
  uint64_t id;
  int size[3];
  double weight;
};

static pthread_mutex_t shelf = PTHREAD_MUTEX_INITIALIZER, door = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

PROBED void stamp(long turns) {
  for (long turn = 0; turn < turns; turn++) KEEP(turn);
}

PROBED uint64_t weigh(const struct parcel* parcel) {
  static const long kTurns = 4000000;
  stamp(kTurns);
  pthread_mutex_lock(&shelf);
  usleep(500);
  pthread_mutex_unlock(&shelf);
  return parcel->id;
}

PROBED void ship(int count) {
  static const double kWeights[] = {0.5, 1.5, 1.9, 3.7};
  for (int index = 0; index < count; index++) {
    const struct parcel parcel = {1234567890123456789ULL + index % 3, {index % 2, 2, 3}, kWeights[index % 4]};
    KEEP(weigh(&parcel));
    REQUIRE(open("/no/such/label", O_RDONLY) < 0);
  }
  stamp(1000);
  KEEP(count);
}

static void* pack(void* unused) {
  pthread_setname_np(pthread_self(), "packer");
  pthread_barrier_wait(&both);
  ship(8);
  return unused;
}

static void* block(void* first) {
  pthread_mutex_lock(first);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(first == &shelf ? &door : &shelf);
  return NULL;
}

PROBED void drop(int* nowhere) { *nowhere = 1; }

int main(int count, char** words) {
  pthread_t threads[2];
  pthread_barrier_init(&both, NULL, 2);
  if (count > 1 && strcmp(words[1], "deadlock") == 0) {
    pthread_create(&threads[0], NULL, block, &shelf);
    pthread_create(&threads[1], NULL, block, &door);
    // Bit 1 of a lock's word says that a thread waits for it.
    while (__atomic_load_n(&shelf.__data.__lock, __ATOMIC_RELAXED) != 2 ||
           __atomic_load_n(&door.__data.__lock, __ATOMIC_RELAXED) != 2)
      usleep(1000);
    usleep(200000);
    _exit(0);
  }
  pthread_create(&threads[0], NULL, pack, NULL);
  pthread_barrier_wait(&both);
  ship(4);
  pthread_join(threads[0], NULL);
  if (count > 1) drop(NULL);
  if (fork() == 0) execlp("sleep", "sleep", "0.01", NULL);
  wait(NULL);
  return 0;
}
