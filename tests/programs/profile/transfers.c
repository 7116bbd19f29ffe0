// Moves a block again and again by one kind of call. Fails if one is cut short, or a byte is out of place.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "profile/spin.h"

enum { kBlock = 1 << 20, kPieces = 4 };

static char sent[kBlock];
static char received[kBlock];
static int ends[2];
static pthread_t main_thread;

static void split(char* block, struct iovec* pieces) {
  const size_t bounds[kPieces + 1] = {0, 300001, 300001, 700003, kBlock};
  for (int index = 0; index < kPieces; index++)
    pieces[index] = (struct iovec){block + bounds[index], bounds[index + 1] - bounds[index]};
}

// Its signal is ignored, and so disturbs only a thread that is traced.
static void* check_arrivals(void* unused) {
  size_t offset = 0;
  for (ssize_t size; (size = read(ends[0], received, kBlock - offset)) != 0;
       offset = (offset + size) % kBlock) {
    REQUIRE(size > 0 && memcmp(received, sent + offset, size) == 0);
    pthread_kill(main_thread, SIGWINCH);
  }
  REQUIRE(offset == 0);
  return unused;
}

static void* feed(void* unused) {
  while (send(ends[0], sent, kBlock, MSG_NOSIGNAL) == kBlock) {
  }
  return unused;
}

int main(int argc, char** argv) {
  const char* call = argv[1];
  const int is_receiving = strncmp(call, "recv", 4) == 0;
  for (int index = 0; index < kBlock; index++) sent[index] = (char)(index % 251);
  const int file = memfd_create("block", 0);
  REQUIRE(write(file, sent, kBlock) == kBlock);
  REQUIRE((strcmp(call, "writev") == 0 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
  struct iovec pieces[kPieces];
  split(is_receiving ? received : sent, pieces);
  struct msghdr message = {.msg_iov = pieces, .msg_iovlen = kPieces};
  struct mmsghdr messages[kPieces];
  for (int index = 0; index < kPieces; index++)
    messages[index].msg_hdr = (struct msghdr){.msg_iov = &pieces[index], .msg_iovlen = 1};
  int source[2];
  REQUIRE(pipe(source) == 0 && fcntl(source[0], F_SETPIPE_SZ, kBlock) == kBlock);
  main_thread = pthread_self();
  pthread_t peer;
  REQUIRE(pthread_create(&peer, NULL, is_receiving ? feed : check_arrivals, NULL) == 0);
  FOR_CPU_TIME(150) {
    off_t offset = 0;
    if (is_receiving) memset(received, 0, kBlock);
    if (strcmp(call, "writev") == 0) REQUIRE(writev(ends[1], pieces, kPieces) == kBlock);
    if (strcmp(call, "sendmsg") == 0) REQUIRE(sendmsg(ends[1], &message, 0) == kBlock);
    if (strcmp(call, "sendfile") == 0) REQUIRE(sendfile(ends[1], file, &offset, kBlock) == kBlock);
    if (strcmp(call, "sendmmsg") == 0) REQUIRE(sendmmsg(ends[1], messages, kPieces, 0) == kPieces);
    if (strcmp(call, "splice") == 0) {
      REQUIRE(write(source[1], sent, kBlock) == kBlock);
      REQUIRE(splice(source[0], NULL, ends[1], NULL, kBlock, 0) == kBlock);
    }
    if (strcmp(call, "recv") == 0) REQUIRE(recv(ends[1], received, kBlock, MSG_WAITALL) == kBlock);
    if (strcmp(call, "recvmsg") == 0) REQUIRE(recvmsg(ends[1], &message, MSG_WAITALL) == kBlock);
    if (is_receiving) REQUIRE(memcmp(received, sent, kBlock) == 0);
  }
  close(ends[1]);
  pthread_join(peer, NULL);
  say("unharmed");
}
