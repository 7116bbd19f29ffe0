// Does a known amount of all that the probes of examples/probes/ ask about.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/wait.h>

#include <mutex>
#include <stdexcept>
#include <thread>

#include "testing.h"

static void* volatile kept;

namespace service {
PROBED void handle() { kept = malloc(7777); }
}  // namespace service

int main() {
  service::handle();
  REQUIRE(open("/nowhere/errand", O_RDONLY) < 0 && getenv("ERRAND") == nullptr && kill(getpid(), 0) == 0);
  const int file = open("errand", O_WRONLY | O_CREAT, 0600);
  REQUIRE(dup2(file, 77) == 77 && write(77, "12345", 5) == 5 && fsync(77) == 0);
  const sockaddr_in address{AF_INET, htons(4711), {htonl(INADDR_LOOPBACK)}};
  REQUIRE(connect(-1, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0);
  const addrinfo only_numbers{AI_NUMERICHOST};
  addrinfo* found = nullptr;
  REQUIRE(getaddrinfo("127.0.0.9", nullptr, &only_numbers, &found) == 0);
  std::mutex lock;
  std::thread([&] {
    const std::lock_guard held(lock);
    usleep(30000);
  }).join();
  try {
    throw std::range_error("errand");
  } catch (const std::exception&) {
    if (fork() == 0) _exit(execl("/bin/true", "true", nullptr));
  }
  wait(nullptr);
}
