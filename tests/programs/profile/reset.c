// Writes to one TCP connection after another, until its peer resets it. That must show as ECONNRESET: once
// the error has been taken, a further write raises SIGPIPE.
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>

#include "profile/spin.h"

enum { kBlock = 64 << 20, kTaken = 4 << 20 };

static char block[kBlock];
static char taken[kTaken];
static int listener;

static void* take_some_and_reset(void* unused) {
  for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
    REQUIRE(recv(peer, taken, kTaken, MSG_WAITALL) == kTaken);
    const struct linger at_once = {.l_onoff = 1};
    REQUIRE(setsockopt(peer, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once) == 0);
  }
  return unused;
}

int main(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  listener = socket(AF_INET, SOCK_STREAM, 0);
  REQUIRE(bind(listener, (struct sockaddr*)&address, size) == 0 && listen(listener, 1) == 0);
  REQUIRE(getsockname(listener, (struct sockaddr*)&address, &size) == 0);
  pthread_t peer;
  REQUIRE(pthread_create(&peer, NULL, take_some_and_reset, NULL) == 0);
  FOR_CPU_TIME(150) {
    const int connection = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(connection, (struct sockaddr*)&address, size) == 0);
    while (write(connection, block, kBlock) > 0) {
    }
    REQUIRE(errno == ECONNRESET);
    close(connection);
  }
  say("unharmed");
}
