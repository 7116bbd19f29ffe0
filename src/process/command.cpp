#include "process/command.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <tuple>

namespace weft::process {
namespace {

std::vector<std::string> places_of_command(const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos) return {name};
  const char* path = getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/bin:/usr/bin");
  std::vector<std::string> places;
  for (std::string folder; std::getline(folders, folder, ':');)
    places.push_back(folder.empty() ? name : folder.append("/").append(name));
  return places;
}

// execvp would hand a file that is no program to the shell, and weft would then trace that.
Errno search_and_execute(const std::vector<char*>& arguments) {
  Errno cause{ENOENT};
  for (const std::string& place : places_of_command(arguments.front())) {
    execv(place.c_str(), arguments.data());
    if (errno == ENOEXEC) return {errno};
    if (errno != ENOENT && errno != ENOTDIR) cause.number = errno;
  }
  return cause;
}

// Sends one byte when it can be seized, waits for one, and sends errno if its exec fails.
[[noreturn]] void run_child(std::vector<std::string> words, pid_t keeper, int socket) {
  // Under Yama only an ancestor may attach, and the keeper is a sibling.
  prctl(PR_SET_PTRACER, keeper);
  std::array<uint8_t, 1> token{};
  std::ignore = write_all(socket, token);
  if (const Result<size_t> count = read_fully(socket, token); !count || *count == 0) _exit(125);

  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::ignore = write_all(socket, bytes_of(search_and_execute(arguments)));
  _exit(127);
}

}  // namespace

Result<std::unique_ptr<Command>> Command::prepare(const std::vector<std::string>& words, pid_t keeper) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return system_error("socketpair");
  Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  const pid_t child = fork();
  if (child < 0) return system_error("fork");
  if (child == 0) {
    ours = Descriptor();
    run_child(words, keeper, theirs.get());
  }
  theirs = Descriptor();
  std::array<uint8_t, 1> token{};
  WEFT_TRY(read_fully(ours.get(), token));
  return std::unique_ptr<Command>(new Command(child, words.front(), std::move(ours)));
}

Result<void> Command::start() {
  WEFT_TRY(write_all(socket_.get(), bytes_of(uint8_t{1})));
  std::array<uint8_t, sizeof(Errno)> answer{};
  if (WEFT_TRY(read_fully(socket_.get(), answer)) == 0) return {};
  const Errno cause = *read_at<Errno>(answer, 0);
  if (cause.number == ENOENT || cause.number == ENOTDIR) {
    const bool is_number = name_.find_first_not_of("0123456789") == std::string::npos;
    return error("command.not_found", {{"command", name_}, {"pid", is_number ? name_ : ""}});
  }
  if (cause.number == ENOEXEC) return error("target.not_elf", {{"path", name_}});
  return error("command.not_executable", {{"command", name_}, {"errno", cause}});
}

bool Command::seems_executable() const {
  return std::ranges::any_of(places_of_command(name_), [](const std::string& place) {
    struct stat file {};
    return stat(place.c_str(), &file) == 0 && S_ISREG(file.st_mode) && access(place.c_str(), X_OK) == 0;
  });
}

void Command::kill() const {
  if (!status_) ::kill(pid_, SIGKILL);
}

std::optional<int> Command::poll_status() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (WIFSIGNALED(status)) fatal_signal_ = WTERMSIG(status);
  }
  return status_;
}

}  // namespace weft::process
