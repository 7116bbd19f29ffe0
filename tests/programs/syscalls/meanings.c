// Calls whose result is not the bytes that they move, and whose arguments are easy to misread.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "testing.h"

enum { MESSAGES = 100, HANDLE_FID = 0x200 };

// Both ends have one name, so 10 + 500 bytes go out and come in.
static void move_bytes(void) {
  int ends[2];
  char word[] = "hello";
  struct iovec vector = {word, 5};
  struct mmsghdr messages[MESSAGES];
  for (int index = 0; index < MESSAGES; index++)
    messages[index] = (struct mmsghdr){.msg_hdr = {.msg_iov = &vector, .msg_iovlen = 1}};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  REQUIRE(sendmmsg(ends[0], messages, 2, 0) == 2);
  REQUIRE(recv(ends[1], word, 5, MSG_PEEK) == 5 && recvmsg(ends[1], &messages[0].msg_hdr, MSG_PEEK) == 5);
  REQUIRE(recv(ends[1], word, 5, 0) == 5 && recv(ends[1], word, 5, 0) == 5);
  REQUIRE(sendmmsg(ends[0], messages, MESSAGES, 0) == MESSAGES);
  REQUIRE(recvmmsg(ends[1], messages, 1, MSG_PEEK, NULL) == 1);
  REQUIRE(recvmmsg(ends[1], messages, MESSAGES, 0, NULL) == MESSAGES);
}

int main(void) {
  move_bytes();
  REQUIRE(chown("absent", 4000000000U, (gid_t)-1) != 0);
  REQUIRE(syscall(SYS_name_to_handle_at, AT_FDCWD, "absent", NULL, NULL, HANDLE_FID) != 0);
  REQUIRE(unlinkat(AT_FDCWD, "absent", AT_REMOVEDIR) != 0);
  return 0;
}
