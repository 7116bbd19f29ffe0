#include "syscalls/constants.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <iterator>

namespace weft::syscalls {
namespace {

constexpr uint64_t kAll = UINT64_MAX;

// The C library defines these as 0, or not at all.
constexpr Constant kLargeFile{0100000, "O_LARGEFILE"};
constexpr Constant kRestorer{0x04000000, "SA_RESTORER"};
constexpr Constant kRestartCodes[] = {
    {512, "ERESTARTSYS"}, {513, "ERESTARTNOINTR"}, {514, "ERESTARTNOHAND"}, {516, "ERESTART_RESTARTBLOCK"}};

template <typename Value>
constexpr Constant constant(Value value, std::string_view name) {
  return {static_cast<uint32_t>(value), name};
}

// clang-format off
#define C(name) constant(name, #name)

const std::vector<Constant>& signals() {
  static const std::vector<Constant> list = {
      C(SIGHUP), C(SIGINT), C(SIGQUIT), C(SIGILL), C(SIGTRAP), C(SIGABRT), C(SIGBUS), C(SIGFPE), C(SIGKILL),
      C(SIGUSR1), C(SIGSEGV), C(SIGUSR2), C(SIGPIPE), C(SIGALRM), C(SIGTERM), C(SIGSTKFLT), C(SIGCHLD),
      C(SIGCONT), C(SIGSTOP), C(SIGTSTP), C(SIGTTIN), C(SIGTTOU), C(SIGURG), C(SIGXCPU), C(SIGXFSZ),
      C(SIGVTALRM), C(SIGPROF), C(SIGWINCH), C(SIGIO), C(SIGPWR), C(SIGSYS)};
  return list;
}

std::vector<Constants> file_sets() {
  return {
      {"open", O_ACCMODE, {C(O_RDONLY), C(O_WRONLY), C(O_RDWR)},
       {C(O_CREAT), C(O_EXCL), C(O_NOCTTY), C(O_TRUNC), C(O_APPEND), C(O_NONBLOCK), C(O_SYNC), C(O_DSYNC),
        C(O_DIRECT), kLargeFile, C(O_NOFOLLOW), C(O_NOATIME), C(O_CLOEXEC), C(O_PATH), C(O_TMPFILE),
        C(O_DIRECTORY), C(O_ASYNC)}},
      {"pipe", 0, {}, {C(O_NONBLOCK), C(O_DIRECT), C(O_CLOEXEC)}},
      {"at", 0, {},
       {C(AT_SYMLINK_NOFOLLOW), C(AT_SYMLINK_FOLLOW), C(AT_NO_AUTOMOUNT), C(AT_EMPTY_PATH),
        C(AT_STATX_FORCE_SYNC), C(AT_STATX_DONT_SYNC), C(AT_RECURSIVE)}},
      // These calls give the same bits meanings of their own, some of them newer than the C library.
      {"unlink", 0, {}, {C(AT_REMOVEDIR)}},
      {"handle", 0, {},
       {{1, "AT_HANDLE_MNT_ID_UNIQUE"}, {2, "AT_HANDLE_CONNECTABLE"}, {0x200, "AT_HANDLE_FID"}, C(AT_SYMLINK_FOLLOW),
        C(AT_EMPTY_PATH)}},
      {"exec", 0, {}, {C(AT_SYMLINK_NOFOLLOW), C(AT_EMPTY_PATH), {0x10000, "AT_EXECVE_CHECK"}}},
      {"faccess", 0, {}, {C(AT_SYMLINK_NOFOLLOW), C(AT_EACCESS), C(AT_EMPTY_PATH)}},
      {"access", 0, {}, {C(R_OK), C(W_OK), C(X_OK), C(F_OK)}},
      {"whence", kAll, {C(SEEK_SET), C(SEEK_CUR), C(SEEK_END), C(SEEK_DATA), C(SEEK_HOLE)}},
      {"rename", 0, {}, {C(RENAME_NOREPLACE), C(RENAME_EXCHANGE), C(RENAME_WHITEOUT)}},
      {"file_type", kAll, {C(S_IFREG), C(S_IFDIR), C(S_IFLNK), C(S_IFCHR), C(S_IFBLK), C(S_IFIFO), C(S_IFSOCK)}},
      {"statx_mask", 0, {},
       {C(STATX_BASIC_STATS), C(STATX_TYPE), C(STATX_MODE), C(STATX_NLINK), C(STATX_UID), C(STATX_GID),
        C(STATX_ATIME), C(STATX_MTIME), C(STATX_CTIME), C(STATX_INO), C(STATX_SIZE), C(STATX_BLOCKS),
        C(STATX_BTIME), C(STATX_MNT_ID)}},
      {"fcntl", kAll,
       {C(F_DUPFD), C(F_GETFD), C(F_SETFD), C(F_GETFL), C(F_SETFL), C(F_GETLK), C(F_SETLK), C(F_SETLKW),
        C(F_SETOWN), C(F_GETOWN), C(F_SETSIG), C(F_GETSIG), C(F_SETOWN_EX), C(F_GETOWN_EX), C(F_OFD_GETLK),
        C(F_OFD_SETLK), C(F_OFD_SETLKW), C(F_SETLEASE), C(F_GETLEASE), C(F_NOTIFY), C(F_DUPFD_CLOEXEC),
        C(F_SETPIPE_SZ), C(F_GETPIPE_SZ), C(F_ADD_SEALS), C(F_GET_SEALS)}},
      {"fd_flags", 0, {}, {C(FD_CLOEXEC)}},
      {"lock_type", kAll, {C(F_RDLCK), C(F_WRLCK), C(F_UNLCK)}},
      {"flock", 0, {}, {C(LOCK_SH), C(LOCK_EX), C(LOCK_UN), C(LOCK_NB)}},
      {"ioctl", kAll,
       {C(TCGETS), C(TCSETS), C(TCSETSW), C(TCSETSF), C(TCFLSH), C(TIOCSCTTY), C(TIOCGPGRP), C(TIOCSPGRP),
        C(TIOCOUTQ), C(TIOCGWINSZ), C(TIOCSWINSZ), C(TIOCNOTTY), C(TIOCGPTN), C(TIOCSPTLCK), C(FIONREAD),
        C(FIONBIO), C(FIONCLEX), C(FIOCLEX), C(FIOASYNC), C(SIOCGIFCONF), C(SIOCGIFFLAGS), C(SIOCGIFADDR),
        C(SIOCGIFINDEX), C(SIOCGIFHWADDR)}},
      {"fadvise", kAll,
       {C(POSIX_FADV_NORMAL), C(POSIX_FADV_RANDOM), C(POSIX_FADV_SEQUENTIAL), C(POSIX_FADV_WILLNEED),
        C(POSIX_FADV_DONTNEED), C(POSIX_FADV_NOREUSE)}},
      {"close_range", 0, {}, {C(CLOSE_RANGE_UNSHARE), C(CLOSE_RANGE_CLOEXEC)}},
      {"poll", 0, {}, {C(POLLIN), C(POLLPRI), C(POLLOUT), C(POLLERR), C(POLLHUP), C(POLLNVAL), C(POLLRDHUP)}},
      {"epoll", 0, {},
       {C(EPOLLIN), C(EPOLLPRI), C(EPOLLOUT), C(EPOLLERR), C(EPOLLHUP), C(EPOLLRDHUP), C(EPOLLEXCLUSIVE),
        C(EPOLLONESHOT), C(EPOLLET)}},
      {"epoll_ctl", kAll, {C(EPOLL_CTL_ADD), C(EPOLL_CTL_DEL), C(EPOLL_CTL_MOD)}},
      {"epoll_create", 0, {}, {C(EPOLL_CLOEXEC)}},
      {"eventfd", 0, {}, {C(EFD_SEMAPHORE), C(EFD_CLOEXEC), C(EFD_NONBLOCK)}},
      {"timerfd", 0, {}, {C(TFD_CLOEXEC), C(TFD_NONBLOCK)}},
      {"signalfd", 0, {}, {C(SFD_CLOEXEC), C(SFD_NONBLOCK)}},
      {"inotify", 0, {}, {C(IN_CLOEXEC), C(IN_NONBLOCK)}},
      {"fanotify", 0, {}, {C(FAN_CLOEXEC), C(FAN_NONBLOCK)}},
      {"memfd", 0, {}, {C(MFD_CLOEXEC), C(MFD_ALLOW_SEALING), C(MFD_HUGETLB)}},
      {"perf", 0, {}, {C(PERF_FLAG_FD_NO_GROUP), C(PERF_FLAG_PID_CGROUP), C(PERF_FLAG_FD_CLOEXEC)}}};
}

std::vector<Constants> network_sets() {
  return {
      {"domain", kAll,
       {C(AF_UNSPEC), C(AF_UNIX), C(AF_INET), C(AF_INET6), C(AF_NETLINK), C(AF_PACKET), C(AF_CAN),
        C(AF_BLUETOOTH), C(AF_ALG), C(AF_VSOCK), C(AF_XDP)}},
      {"socket", 0xf, {C(SOCK_STREAM), C(SOCK_DGRAM), C(SOCK_RAW), C(SOCK_SEQPACKET)},
       {C(SOCK_CLOEXEC), C(SOCK_NONBLOCK)}},
      {"accept", 0, {}, {C(SOCK_CLOEXEC), C(SOCK_NONBLOCK)}},
      {"message", 0, {},
       {C(MSG_OOB), C(MSG_PEEK), C(MSG_DONTROUTE), C(MSG_TRUNC), C(MSG_DONTWAIT), C(MSG_EOR), C(MSG_WAITALL),
        C(MSG_CONFIRM), C(MSG_ERRQUEUE), C(MSG_NOSIGNAL), C(MSG_MORE), C(MSG_WAITFORONE), C(MSG_ZEROCOPY),
        C(MSG_FASTOPEN), C(MSG_CMSG_CLOEXEC)}},
      {"shutdown", kAll, {C(SHUT_RD), C(SHUT_WR), C(SHUT_RDWR)}},
      {"level", kAll, {C(SOL_IP), C(SOL_SOCKET), C(SOL_TCP), C(SOL_IPV6), C(SOL_PACKET), C(SOL_NETLINK)}},
      {"socket_option", kAll,
       {C(SO_REUSEADDR), C(SO_TYPE), C(SO_ERROR), C(SO_BROADCAST), C(SO_SNDBUF), C(SO_RCVBUF), C(SO_KEEPALIVE),
        C(SO_LINGER), C(SO_REUSEPORT), C(SO_PASSCRED), C(SO_PEERCRED), C(SO_RCVTIMEO), C(SO_SNDTIMEO),
        C(SO_BINDTODEVICE), C(SO_ACCEPTCONN), C(SO_PROTOCOL), C(SO_DOMAIN)}},
      {"tcp_option", kAll,
       {C(TCP_NODELAY), C(TCP_MAXSEG), C(TCP_CORK), C(TCP_KEEPIDLE), C(TCP_KEEPINTVL), C(TCP_KEEPCNT),
        C(TCP_DEFER_ACCEPT), C(TCP_INFO), C(TCP_QUICKACK), C(TCP_CONGESTION), C(TCP_USER_TIMEOUT),
        C(TCP_FASTOPEN)}}};
}

std::vector<Constants> memory_sets() {
  return {
      {"prot", 0, {}, {C(PROT_READ), C(PROT_WRITE), C(PROT_EXEC), C(PROT_GROWSDOWN), C(PROT_NONE)}},
      {"map", MAP_TYPE, {C(MAP_SHARED), C(MAP_PRIVATE), C(MAP_SHARED_VALIDATE)},
       {C(MAP_FIXED), C(MAP_ANONYMOUS), C(MAP_32BIT), C(MAP_NORESERVE), C(MAP_POPULATE), C(MAP_NONBLOCK),
        C(MAP_GROWSDOWN), C(MAP_DENYWRITE), C(MAP_EXECUTABLE), C(MAP_LOCKED), C(MAP_STACK), C(MAP_HUGETLB),
        C(MAP_SYNC), C(MAP_FIXED_NOREPLACE)}},
      {"mremap", 0, {}, {C(MREMAP_MAYMOVE), C(MREMAP_FIXED), C(MREMAP_DONTUNMAP)}},
      {"msync", 0, {}, {C(MS_ASYNC), C(MS_INVALIDATE), C(MS_SYNC)}},
      {"madvise", kAll,
       {C(MADV_NORMAL), C(MADV_RANDOM), C(MADV_SEQUENTIAL), C(MADV_WILLNEED), C(MADV_DONTNEED), C(MADV_FREE),
        C(MADV_REMOVE), C(MADV_DONTFORK), C(MADV_DOFORK), C(MADV_MERGEABLE), C(MADV_UNMERGEABLE),
        C(MADV_HUGEPAGE), C(MADV_NOHUGEPAGE), C(MADV_DONTDUMP), C(MADV_DODUMP), C(MADV_WIPEONFORK),
        C(MADV_COLD), C(MADV_PAGEOUT), C(MADV_POPULATE_READ), C(MADV_POPULATE_WRITE)}}};
}

std::vector<Constants> process_sets() {
  return {
      {"signal", kAll, signals()},
      {"sigmask", kAll, {C(SIG_BLOCK), C(SIG_UNBLOCK), C(SIG_SETMASK)}},
      {"sigaction_flags", 0, {},
       {kRestorer, C(SA_ONSTACK), C(SA_RESTART), C(SA_NODEFER), C(SA_RESETHAND), C(SA_SIGINFO),
        C(SA_NOCLDSTOP), C(SA_NOCLDWAIT)}},
      {"clone", CSIGNAL, signals(),
       {C(CLONE_VM), C(CLONE_FS), C(CLONE_FILES), C(CLONE_SIGHAND), C(CLONE_PIDFD), C(CLONE_PTRACE),
        C(CLONE_VFORK), C(CLONE_PARENT), C(CLONE_THREAD), C(CLONE_NEWNS), C(CLONE_SYSVSEM), C(CLONE_SETTLS),
        C(CLONE_PARENT_SETTID), C(CLONE_CHILD_CLEARTID), C(CLONE_UNTRACED), C(CLONE_CHILD_SETTID),
        C(CLONE_NEWCGROUP), C(CLONE_NEWUTS), C(CLONE_NEWIPC), C(CLONE_NEWUSER), C(CLONE_NEWPID),
        C(CLONE_NEWNET), C(CLONE_IO)}, true},
      {"namespaces", 0, {},
       {{0x80, "CLONE_NEWTIME"}, C(CLONE_VM), C(CLONE_FS), C(CLONE_FILES), C(CLONE_SIGHAND), C(CLONE_THREAD),
        C(CLONE_NEWNS), C(CLONE_SYSVSEM), C(CLONE_NEWCGROUP), C(CLONE_NEWUTS), C(CLONE_NEWIPC), C(CLONE_NEWUSER),
        C(CLONE_NEWPID), C(CLONE_NEWNET)}},
      {"wait", 0, {},
       {C(WNOHANG), C(WSTOPPED), C(WEXITED), C(WCONTINUED), C(WNOWAIT), C(__WALL), C(__WCLONE), C(__WNOTHREAD)}},
      {"idtype", kAll, {C(P_ALL), C(P_PID), C(P_PGID), C(P_PIDFD)}},
      {"resource", kAll,
       {C(RLIMIT_CPU), C(RLIMIT_FSIZE), C(RLIMIT_DATA), C(RLIMIT_STACK), C(RLIMIT_CORE), C(RLIMIT_RSS),
        C(RLIMIT_NPROC), C(RLIMIT_NOFILE), C(RLIMIT_MEMLOCK), C(RLIMIT_AS), C(RLIMIT_LOCKS),
        C(RLIMIT_SIGPENDING), C(RLIMIT_MSGQUEUE), C(RLIMIT_NICE), C(RLIMIT_RTPRIO), C(RLIMIT_RTTIME)}},
      {"prctl", kAll,
       {C(PR_SET_PDEATHSIG), C(PR_GET_PDEATHSIG), C(PR_GET_DUMPABLE), C(PR_SET_DUMPABLE), C(PR_SET_KEEPCAPS),
        C(PR_SET_NAME), C(PR_GET_NAME), C(PR_GET_SECCOMP), C(PR_SET_SECCOMP), C(PR_CAPBSET_READ),
        C(PR_CAPBSET_DROP), C(PR_SET_TIMERSLACK), C(PR_SET_CHILD_SUBREAPER), C(PR_SET_NO_NEW_PRIVS),
        C(PR_GET_NO_NEW_PRIVS), C(PR_CAP_AMBIENT), C(PR_SET_PTRACER), C(PR_SET_VMA)}},
      {"arch_prctl", kAll, {C(ARCH_SET_GS), C(ARCH_SET_FS), C(ARCH_GET_FS), C(ARCH_GET_GS)}},
      {"futex", 0x7f,
       {C(FUTEX_WAIT), C(FUTEX_WAKE), C(FUTEX_REQUEUE), C(FUTEX_CMP_REQUEUE), C(FUTEX_WAKE_OP),
        C(FUTEX_LOCK_PI), C(FUTEX_UNLOCK_PI), C(FUTEX_TRYLOCK_PI), C(FUTEX_WAIT_BITSET), C(FUTEX_WAKE_BITSET),
        C(FUTEX_WAIT_REQUEUE_PI), C(FUTEX_CMP_REQUEUE_PI), C(FUTEX_LOCK_PI2)},
       {C(FUTEX_PRIVATE_FLAG), C(FUTEX_CLOCK_REALTIME)}},
      {"clock", kAll,
       {C(CLOCK_REALTIME), C(CLOCK_MONOTONIC), C(CLOCK_PROCESS_CPUTIME_ID), C(CLOCK_THREAD_CPUTIME_ID),
        C(CLOCK_MONOTONIC_RAW), C(CLOCK_REALTIME_COARSE), C(CLOCK_MONOTONIC_COARSE), C(CLOCK_BOOTTIME),
        C(CLOCK_TAI)}},
      {"timer", 0, {}, {C(TIMER_ABSTIME)}},
      {"random", 0, {}, {C(GRND_NONBLOCK), C(GRND_RANDOM), C(GRND_INSECURE)}}};
}

#undef C
// clang-format on

}  // namespace

void Constants::append(std::string& out, uint64_t value) const {
  if (!is_wide) value &= UINT32_MAX;
  const size_t start = out.size();
  const auto separated = [&]() -> std::string& { return out.size() == start ? out : out += '|'; };
  uint64_t rest = value;
  if (const auto code = std::ranges::find(codes, value & code_mask, &Constant::value); code != codes.end()) {
    out += code->name;
    rest &= ~code_mask;
  }
  for (const Constant& flag : flags) {
    if (flag.value == 0 ? value != 0 : (rest & flag.value) != flag.value) continue;
    separated() += flag.name;
    rest &= ~flag.value;
  }
  if (rest == 0 && out.size() != start) return;
  const bool is_decimal = rest == 0 || (code_mask == kAll && rest < 1024);
  separated() += is_decimal ? fmt::format("{}", rest) : fmt::format("{:#x}", rest);
}

uint64_t Constants::close_on_exec() const {
  const auto flag =
      std::ranges::find_if(flags, [](const Constant& it) { return it.name.ends_with("CLOEXEC"); });
  return flag == flags.end() ? 0 : flag->value;
}

const Constants* constants_called(std::string_view name) {
  static const std::vector<Constants> sets = [] {
    std::vector<Constants> all;
    for (const auto make : {file_sets, network_sets, memory_sets, process_sets}) {
      std::ranges::move(make(), std::back_inserter(all));
    }
    return all;
  }();
  const auto found = std::ranges::find(sets, name, &Constants::name);
  return found == sets.end() ? nullptr : &*found;
}

bool is_restart_code(int number) {
  return std::ranges::count(kRestartCodes, static_cast<uint64_t>(number), &Constant::value) != 0;
}

std::string errno_name(int number) {
  for (const Constant& code : kRestartCodes) {
    if (code.value == static_cast<uint64_t>(number)) return std::string(code.name);
  }
  const char* name = strerrorname_np(number);
  return name != nullptr ? name : fmt::format("E{}", number);
}

}  // namespace weft::syscalls
