// The blocking calls. Each either waits for its time-out, or has done a part of its work and waits for the
// rest.
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <termios.h>

#include "woken/call.h"

char pattern[kBlock];

#define CALL(name, ...) set_call(it, SYS_##name, (long[6]){__VA_ARGS__})
#define AT(pointer) ((long)(pointer))

static void set_call(struct call* it, long number, const long arguments[6]) {
  it->number = number;
  memcpy(it->arguments, arguments, sizeof it->arguments);
}

static void set_option(int socket, int option, int value) {
  REQUIRE(setsockopt(socket, SOL_SOCKET, option, &value, sizeof value) == 0);
}

static void limit_time(int socket, int option) {
  const struct timeval length = {kTimeOutMs / 1000, 0};
  REQUIRE(setsockopt(socket, SOL_SOCKET, option, &length, sizeof length) == 0);
}

static void open_pair(struct call* it, int type) {
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, type, 0, ends) == 0);
  it->near = ends[0], it->far = ends[1];
}

static void open_pipe(struct call* it, int writes) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  it->near = ends[writes], it->far = ends[!writes];
}

// The address is left in the buffer. Returns its size.
static socklen_t open_listener(struct call* it, int family) {
  struct sockaddr_in address = {.sin_family = family, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof it->buffer;
  it->handle = socket(family, SOCK_STREAM, 0);
  set_option(it->handle, SO_RCVBUF, 1 << 16);
  REQUIRE(bind(it->handle, (void*)&address, family == AF_UNIX ? sizeof(sa_family_t) : sizeof address) == 0);
  REQUIRE(listen(it->handle, 0) == 0 && getsockname(it->handle, (void*)it->buffer, &size) == 0);
  return size;
}

static void open_tcp(struct call* it) {
  const socklen_t size = open_listener(it, AF_INET);
  it->near = socket(AF_INET, SOCK_STREAM, 0);
  set_option(it->near, SO_SNDBUF, 1 << 16);
  REQUIRE(connect(it->near, (void*)it->buffer, size) == 0);
  it->far = accept(it->handle, NULL, NULL);
}

static void open_terminal(struct call* it, int least_bytes, int tenths) {
  it->far = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE(unlockpt(it->far) == 0);
  it->near = open(ptsname(it->far), O_RDWR | O_NOCTTY);
  struct termios settings;
  REQUIRE(tcgetattr(it->near, &settings) == 0);
  cfmakeraw(&settings);
  settings.c_cc[VMIN] = least_bytes, settings.c_cc[VTIME] = tenths;
  REQUIRE(tcsetattr(it->near, TCSANOW, &settings) == 0);
}

// Into uneven pieces, as one message and as one message for each.
static struct msghdr* split(struct call* it, char* start, size_t size, int as_messages) {
  const size_t bounds[kMessages + 1] = {0, size / 3, size / 3 + 1, size / 4 * 3, size};
  for (int index = 0; index < kMessages; index++) {
    it->pieces[index] = (struct iovec){start + bounds[index], bounds[index + 1] - bounds[index]};
    it->messages[index].msg_hdr = (struct msghdr){.msg_iov = &it->pieces[index], .msg_iovlen = 1};
  }
  if (!as_messages) it->messages[0].msg_hdr.msg_iovlen = kMessages;
  return &it->messages[0].msg_hdr;
}

static struct msghdr* split_finely(struct call* it, char* start, size_t size) {
  for (size_t index = 0; index < kManyPieces; index++) {
    const size_t from = size * index / kManyPieces, to = size * (index + 1) / kManyPieces;
    it->pieces[index] = (struct iovec){start + from, to - from};
  }
  it->messages[0].msg_hdr = (struct msghdr){.msg_iov = it->pieces, .msg_iovlen = kManyPieces};
  return &it->messages[0].msg_hdr;
}

static void feed_early(struct call* it) {
  it->to_receive = kLate;
  REQUIRE(write(it->far, pattern, kEarly) == kEarly);
}

static void feed(struct call* it) {
  REQUIRE(write(it->far, pattern + kEarly, kLate - kEarly) == kLate - kEarly);
}

// Until the call has ended, and nothing is left. A byte out of place ends the count.
static void drain(struct call* it) {
  char bytes[4096];
  for (struct pollfd far = {it->far, POLLIN, 0}; it->drained < kBlock;) {
    const int had_ended = it->has_ended;
    if (poll(&far, 1, 300) != 1) {
      if (had_ended) return;
      continue;
    }
    const ssize_t size = read(it->far, bytes, sizeof bytes);
    if (size <= 0 || it->drained + size > kBlock || memcmp(bytes, pattern + it->drained, size) != 0) return;
    it->drained += size;
  }
}

static void reset(struct call* it) {
  const struct linger at_once = {1, 0};
  REQUIRE(setsockopt(it->far, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once) == 0 && close(it->far) == 0);
}

// Calls that time out.

static const uint64_t kSomeSignals = 1UL << (SIGHUP - 1);

static void in_nanosleep(struct call* it) { CALL(nanosleep, AT(&it->time)); }
static void in_clock_nanosleep(struct call* it) {
  CALL(clock_nanosleep, CLOCK_MONOTONIC, 0, AT(&it->time), AT(it->buffer));
}
static void in_poll(struct call* it) { CALL(poll, 0, 0, kTimeOutMs); }
static void in_ppoll(struct call* it) { CALL(ppoll, 0, 0, AT(&it->time), AT(&kSomeSignals), 8); }
static void in_select(struct call* it) { CALL(select, 0, 0, 0, 0, AT(&it->time)); }
static void in_futex(struct call* it) { CALL(futex, AT(it->buffer), FUTEX_WAIT_PRIVATE, 0, AT(&it->time)); }
static void in_epoll_wait(struct call* it) {
  CALL(epoll_wait, epoll_create1(0), AT(it->buffer), 1, kTimeOutMs);
}
static void in_epoll_pwait(struct call* it) {
  CALL(epoll_pwait, epoll_create1(0), AT(it->buffer), 1, kTimeOutMs, AT(&kSomeSignals), 8);
}
static void in_epoll_pwait2(struct call* it) {
  CALL(epoll_pwait2, epoll_create1(0), AT(it->buffer), 1, AT(&it->time));
}
static void in_sigtimedwait(struct call* it) {
  CALL(rt_sigtimedwait, AT(&kSomeSignals), 0, AT(&it->time), 8);
}

static void in_semtimedop(struct call* it) {
  static const struct sembuf take = {0, -1, 0};
  CALL(semtimedop, semget(IPC_PRIVATE, 1, 0600), AT(&take), 1, AT(&it->time));
}

static void in_recv(struct call* it) {
  open_pair(it, SOCK_STREAM);
  limit_time(it->near, SO_RCVTIMEO);
  CALL(recvfrom, it->near, AT(it->buffer), kLate);
}

static void in_read_tcp(struct call* it) {
  open_tcp(it);
  limit_time(it->near, SO_RCVTIMEO);
  CALL(read, it->near, AT(it->buffer), kLate);
}

static void in_recv_all_in_vain(struct call* it) {
  in_read_tcp(it);
  feed_early(it);
  it->to_receive = kEarly;
  CALL(recvfrom, it->near, AT(it->buffer), kLate, MSG_WAITALL);
}

static void in_recvmmsg_in_vain(struct call* it) {
  open_pair(it, SOCK_DGRAM);
  limit_time(it->near, SO_RCVTIMEO);
  REQUIRE(write(it->far, pattern, 1) == 1);
  CALL(recvmmsg, it->near, AT(split(it, it->buffer, kLate, 1)), kMessages);
}

static void in_send_in_vain(struct call* it) {
  open_pair(it, SOCK_STREAM);
  limit_time(it->near, SO_SNDTIMEO);
  CALL(sendto, it->near, AT(pattern), kBlock);
}

static void in_send_when_full(struct call* it) {
  in_send_in_vain(it);
  while (send(it->near, pattern, kBlock, MSG_DONTWAIT) > 0) {
  }
}

static void in_splice_from_socket(struct call* it) {
  in_read_tcp(it);
  const int socket = it->near;
  open_pipe(it, 1);
  CALL(splice, socket, 0, it->near, 0, kLate);
}

static void in_accept(struct call* it) {
  open_listener(it, AF_INET);
  limit_time(it->handle, SO_RCVTIMEO);
  CALL(accept4, it->handle);
}

static void connect_to_full_listener(struct call* it, int family) {
  const socklen_t size = open_listener(it, family);
  REQUIRE(connect(socket(family, SOCK_STREAM, 0), (void*)it->buffer, size) == 0);
  struct pollfd queued = {it->handle, POLLIN, 0};
  REQUIRE(poll(&queued, 1, -1) == 1);
  const int client = socket(family, SOCK_STREAM, 0);
  limit_time(client, SO_SNDTIMEO);
  CALL(connect, client, AT(it->buffer), size);
}
static void in_connect_tcp(struct call* it) { connect_to_full_listener(it, AF_INET); }
static void in_connect_unix(struct call* it) { connect_to_full_listener(it, AF_UNIX); }

static void in_terminal_timer(struct call* it) {
  open_terminal(it, 0, kTimeOutMs / 100);
  CALL(read, it->near, AT(it->buffer), kLate);
}

static long open_aio(struct call* it) {
  REQUIRE(syscall(SYS_io_setup, 4, &it->handle) == 0);
  return it->handle;
}
static void in_io_getevents(struct call* it) {
  CALL(io_getevents, open_aio(it), 1, 1, AT(it->buffer), AT(&it->time));
}
static void in_io_pgetevents(struct call* it) {
  CALL(io_pgetevents, open_aio(it), 1, 1, AT(it->buffer), AT(&it->time));
}

// A ring with these requests ready to be submitted. Where io_uring is forbidden, the call fails at once.
static int open_ring(struct call* it, const char* operations, unsigned count) {
  struct io_uring_params layout = {0};
  const int ring = syscall(SYS_io_uring_setup, 4, &layout);
  if (ring < 0) return ring;
  char* queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe* requests = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
  REQUIRE(queue != MAP_FAILED && requests != MAP_FAILED);
  for (unsigned index = 0; index < count; index++) {
    requests[index] = (struct io_uring_sqe){.opcode = operations[index], .fd = it->near};
    if (operations[index] == IORING_OP_POLL_ADD) requests[index].poll_events = POLLIN;
    ((unsigned*)(queue + layout.sq_off.array))[index] = index;
  }
  *(unsigned*)(queue + layout.sq_off.tail) = count;
  return ring;
}

static void wait_for_ring(struct call* it, unsigned submitted) {
  open_pipe(it, 0);
  *(struct io_uring_getevents_arg*)it->buffer = (struct io_uring_getevents_arg){.ts = AT(&it->time)};
  CALL(io_uring_enter, open_ring(it, (char[]){IORING_OP_POLL_ADD}, submitted), submitted, 1,
       IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, AT(it->buffer), sizeof(struct io_uring_getevents_arg));
}
static void in_ring_wait(struct call* it) { wait_for_ring(it, 0); }
static void in_ring_submit_in_vain(struct call* it) { wait_for_ring(it, 1); }

// Calls that wait for the other side.

static void in_ring_submit(struct call* it) {
  open_pipe(it, 0);
  CALL(io_uring_enter, open_ring(it, (char[]){IORING_OP_NOP, IORING_OP_POLL_ADD}, 2), 2, 2,
       IORING_ENTER_GETEVENTS);
}

static void in_io_getevents_for_two(struct call* it) {
  open_pipe(it, 0);
  struct iocb writable = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = it->far, .aio_buf = POLLOUT};
  struct iocb readable = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = it->near, .aio_buf = POLLIN};
  REQUIRE(syscall(SYS_io_submit, open_aio(it), 2, (struct iocb*[]){&writable, &readable}) == 2);
  CALL(io_getevents, it->handle, 2, 2, AT(it->buffer));
}

static void in_semop(struct call* it) {
  in_semtimedop(it);
  it->number = SYS_semop;
}
static void post(struct call* it) { REQUIRE(semop(it->arguments[0], &(struct sembuf){0, 1, 0}, 1) == 0); }

static void in_msgrcv(struct call* it) { CALL(msgrcv, msgget(IPC_PRIVATE, 0600), AT(it->buffer), kLate); }
static void send_message(struct call* it) { REQUIRE(msgsnd(it->arguments[0], (long[]){1, 2}, 8, 0) == 0); }

static void in_read_pipe(struct call* it) {
  open_pipe(it, 0);
  CALL(read, it->near, AT(it->buffer), kLate);
}

static void in_write_pipe(struct call* it) {
  open_pipe(it, 1);
  CALL(write, it->near, AT(pattern), kBlock);
}

static void in_writev_pipe(struct call* it) {
  open_pipe(it, 1);
  CALL(writev, it->near, AT(split(it, pattern, kBlock, 0)->msg_iov), kMessages);
}

static void in_writev_many(struct call* it) {
  open_pair(it, SOCK_STREAM);
  CALL(writev, it->near, AT(split_finely(it, pattern, kBlock)->msg_iov), kManyPieces);
}

static void in_write_tcp(struct call* it) {
  open_tcp(it);
  CALL(write, it->near, AT(pattern), kBlock);
}

static void in_write_terminal(struct call* it) {
  open_terminal(it, 1, 0);
  CALL(write, it->near, AT(pattern), kBlock / 8);
}

static void in_sendmsg(struct call* it) {
  open_pair(it, SOCK_STREAM);
  CALL(sendmsg, it->near, AT(split(it, pattern, kBlock, 0)));
}

static void in_sendmmsg_stream(struct call* it) {
  open_pair(it, SOCK_STREAM);
  CALL(sendmmsg, it->near, AT(split(it, pattern, kBlock, 1)), kMessages);
}

static void in_sendmmsg_packets(struct call* it) {
  open_pair(it, SOCK_SEQPACKET);
  set_option(it->near, SO_SNDBUF, 1);
  CALL(sendmmsg, it->near, AT(split(it, pattern, 8000, 1)), kMessages);
}

static void in_sendfile(struct call* it) {
  const int file = memfd_create("block", 0);
  REQUIRE(pwrite(file, pattern, kBlock, 0) == kBlock);
  open_tcp(it);
  CALL(sendfile, it->near, file, 0, 2L * kBlock);
}

static void in_splice_to_socket(struct call* it) {
  open_pipe(it, 0);
  const int source = it->near;
  REQUIRE(fcntl(source, F_SETPIPE_SZ, kBlock) == kBlock && write(it->far, pattern, kBlock) == kBlock);
  open_pair(it, SOCK_STREAM);
  CALL(splice, source, 0, it->near, 0, 2L * kBlock);
}

static void in_recv_all(struct call* it) {
  open_pair(it, SOCK_STREAM);
  feed_early(it);
  CALL(recvfrom, it->near, AT(it->buffer), kLate, MSG_WAITALL);
}

static void in_recvmsg_all(struct call* it) {
  open_tcp(it);
  feed_early(it);
  CALL(recvmsg, it->near, AT(split(it, it->buffer, kLate, 0)), MSG_WAITALL);
}

static void in_recvmsg_many(struct call* it) {
  in_recvmsg_all(it);
  split_finely(it, it->buffer, kLate);
}

static void in_recvmsg_descriptor(struct call* it) {
  open_pair(it, SOCK_STREAM);
  feed_early(it);
  struct msghdr* message = split(it, it->buffer, kLate, 0);
  message->msg_control = it->control, message->msg_controllen = sizeof it->control;
  CALL(recvmsg, it->near, AT(message), MSG_WAITALL);
}

static void feed_with_descriptor(struct call* it) {
  union {
    struct cmsghdr head;
    char room[CMSG_SPACE(sizeof(int))];
  } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.head), &(int){STDOUT_FILENO}, sizeof(int));
  struct iovec rest = {pattern + kEarly, kLate - kEarly};
  const struct msghdr message = {NULL, 0, &rest, 1, &control, sizeof control, 0};
  REQUIRE(sendmsg(it->far, &message, 0) == kLate - kEarly);
}

static void in_recvmsg_without_room(struct call* it) {
  in_recvmsg_descriptor(it);
  it->messages[0].msg_hdr.msg_controllen = 0;
}

static void in_recvmsg_credentials(struct call* it) {
  in_recvmsg_descriptor(it);
  set_option(it->near, SO_PASSCRED, 1);
  // Those bytes came without any.
  REQUIRE(read(it->near, it->buffer, kEarly) == kEarly);
  feed_early(it);
}

static void in_peek_at_all(struct call* it) {
  in_recvmsg_all(it);
  it->arguments[2] |= MSG_PEEK;
}

static void in_recv_until_reset(struct call* it) {
  in_recvmsg_all(it);
  it->to_receive = kEarly;
}

static void in_read_to_low_water(struct call* it) {
  open_pair(it, SOCK_STREAM);
  set_option(it->near, SO_RCVLOWAT, kLate);
  feed_early(it);
  CALL(read, it->near, AT(it->buffer), sizeof it->buffer);
}

static void in_read_terminal(struct call* it) {
  open_terminal(it, 40, 0);
  REQUIRE(write(it->far, pattern, 15) == 15);
  it->to_receive = 40;
  CALL(read, it->near, AT(it->buffer), kLate);
}
static void type_rest(struct call* it) { REQUIRE(write(it->far, pattern + 15, 25) == 25); }

static void in_recvmmsg(struct call* it) {
  open_pair(it, SOCK_DGRAM);
  CALL(recvmmsg, it->near, AT(split(it, it->buffer, kLate, 1)), kMessages);
  REQUIRE(write(it->far, pattern, it->pieces[0].iov_len) > 0);
  it->to_receive = kLate;
}
static void send_datagrams(struct call* it) {
  for (const struct iovec* piece = it->pieces + 1; piece != it->pieces + kMessages; piece++)
    REQUIRE(write(it->far, pattern + ((char*)piece->iov_base - it->buffer), piece->iov_len) > 0);
}

#define TIMES_OUT(call) {.name = #call, .prepare = in_##call},
#define WAITS(call, other_side) {.name = #call, .prepare = in_##call, .finish = (other_side)},

// clang-format off
struct call calls[] = {
    TIMES_OUT(nanosleep) TIMES_OUT(clock_nanosleep) TIMES_OUT(poll) TIMES_OUT(ppoll) TIMES_OUT(select)
    TIMES_OUT(futex) TIMES_OUT(epoll_wait) TIMES_OUT(epoll_pwait) TIMES_OUT(epoll_pwait2)
    TIMES_OUT(sigtimedwait) TIMES_OUT(semtimedop) TIMES_OUT(recv) TIMES_OUT(read_tcp)
    TIMES_OUT(recv_all_in_vain) TIMES_OUT(recvmmsg_in_vain) TIMES_OUT(send_in_vain) TIMES_OUT(send_when_full)
    TIMES_OUT(splice_from_socket) TIMES_OUT(accept) TIMES_OUT(connect_tcp) TIMES_OUT(connect_unix)
    TIMES_OUT(terminal_timer) TIMES_OUT(io_getevents) TIMES_OUT(io_pgetevents) TIMES_OUT(ring_wait)
    TIMES_OUT(ring_submit_in_vain)
    WAITS(ring_submit, feed) WAITS(io_getevents_for_two, feed) WAITS(semop, post) WAITS(msgrcv, send_message)
    WAITS(read_pipe, feed) WAITS(write_pipe, drain) WAITS(writev_pipe, drain) WAITS(write_tcp, drain)
    WAITS(write_terminal, drain) WAITS(sendmsg, drain) WAITS(sendmmsg_stream, drain)
    WAITS(sendmmsg_packets, drain) WAITS(sendfile, drain) WAITS(splice_to_socket, drain) WAITS(recv_all, feed)
    WAITS(recvmsg_all, feed) WAITS(peek_at_all, feed) WAITS(recv_until_reset, reset)
    WAITS(read_to_low_water, feed) WAITS(read_terminal, type_rest) WAITS(recvmmsg, send_datagrams)
    WAITS(writev_many, drain) WAITS(recvmsg_many, feed) WAITS(recvmsg_credentials, feed)
    WAITS(recvmsg_descriptor, feed_with_descriptor) WAITS(recvmsg_without_room, feed_with_descriptor)
};
// clang-format on
const int call_count = sizeof calls / sizeof calls[0];
