// After the kernel's fs/exec.c, fs/binfmt_script.c and fs/binfmt_elf.c.
#include <elf.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>

#include "features/why/rules.h"
#include "features/why/walker.h"

namespace weft::why {
namespace {

constexpr size_t kFirstLineLimit = 255;
constexpr int kMostScripts = 5;

// Only for a regular file, which the kernel has just read as well.
std::string read_part(const Node& file, uint64_t offset, size_t size) {
  constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
  Descriptor opened(open(file.own_path().c_str(), kFlags | O_NOATIME));
  if (!opened) opened = Descriptor(open(file.own_path().c_str(), kFlags));
  std::string bytes(size, '\0');
  bytes.resize(
      static_cast<size_t>(std::max<ssize_t>(pread(opened.get(), bytes.data(), size, amount(offset)), 0)));
  return bytes;
}

Result<void> check_argument_sizes(const Failure& failure, const Path& path) {
  constexpr uint64_t kLeastRoom = 128 << 10;
  constexpr uint64_t kMostRoom = 6 << 20;
  const weft_measure& sums = failure.head.measure;
  const uint64_t limit = std::clamp(failure.soft_limit(RLIMIT_STACK) / 4, kLeastRoom, kMostRoom);
  const uint64_t fixed = sums.strings * sizeof(char*) + path.text.size() + 1;
  // The kernel copies the strings from the last to the first.
  if (sums.too_long != 0 && fixed + sums.bytes_after_too_long <= limit)
    return error("why.argument_too_long",
                 {{"value", sums.too_long}, {"limit", int{WEFT_LONGEST_EXEC_STRING}}});
  if (fixed + sums.bytes <= limit) return unknown_cause();
  const Error cause = error("why.arguments_too_long", {{"value", fixed + sums.bytes}, {"limit", limit}});
  return sums.is_complete != 0 ? cause : inferred(cause);
}

Result<Node> find_program(Walker& walker, const Path& path, bool follows_link = true) {
  const Failure& failure = walker.failure();
  const Node file = WEFT_TRY(walker.existing(path, follows_link));
  if (failure.is(ELOOP) && file.type() == S_IFLNK)
    return error("why.link_not_followed", {{"path", file.path}});
  if (file.type() != S_IFREG) {
    if (!failure.is(EACCES)) return unknown_cause();
    return error("why.not_a_regular_file", {{"path", file.path}, {"type", type_name(file.type())}});
  }
  WEFT_TRY(walker.check_executable_mount(file));
  WEFT_TRY(walker.check_access(file, X_OK));
  if (failure.is(ETXTBSY)) return inferred(error("why.program_is_being_written", {{"path", file.path}}));
  return file;
}

// What is wrong with the file that `user` needs becomes a further record.
Error blame_helper(Failure& failure, const Error& reason, Error cause, const std::string& helper,
                   const Node& user) {
  if (is_unknown(reason)) return reason;
  cause.fields = {{"path", helper}, {"program", user.path}};
  failure.notes.insert(failure.notes.begin(), reason);
  return reason.find("evidence") != nullptr ? inferred(cause) : cause;
}

Result<Node> find_interpreter(Walker& walker, const Node& script, std::string_view start) {
  Failure& failure = walker.failure();
  const std::string_view line = start.substr(0, start.find('\n'));
  const size_t begin = std::min(line.find_first_not_of(" \t", 2), line.size());
  const size_t end = std::min(line.find_first_of({" \t\0", 3}, begin), line.size());
  const std::string name(line.substr(begin, end - begin));
  if (failure.is(ENOEXEC) && end > kFirstLineLimit)
    return error("why.first_line_too_long",
                 {{"path", script.path}, {"value", end}, {"limit", kFirstLineLimit}});
  if (name.empty()) return error("why.no_interpreter_named", {{"path", script.path}});

  Result<Node> interpreter = find_program(walker, {name, WEFT_SECOND_FILE});
  if (interpreter) return interpreter;
  if (failure.is(ENOENT) && name.ends_with('\r')) {
    failure.notes.clear();
    return error("why.script_has_crlf", {{"path", script.path}, {"interpreter", name}});
  }
  return blame_helper(
      failure, interpreter.error(),
      failure.is(ENOENT) ? error("why.missing_interpreter") : error("why.unusable_interpreter"), name,
      script);
}

template <typename Header, typename Segment>
Result<void> examine_elf(Walker& walker, const Node& file, std::string_view start) {
  constexpr size_t kLargestTable = 1 << 16;
  Failure& failure = walker.failure();
  const Header header = read_at<Header>(as_bytes(start), 0).value_or(Header{});
  const size_t table_size = header.e_phnum * sizeof(Segment);
  const std::string table = read_part(file, header.e_phoff, std::min(table_size, kLargestTable));
  if (failure.is(ENOEXEC) &&
      (table.empty() || table.size() != table_size || header.e_phentsize != sizeof(Segment)))
    return error("why.damaged_program", {{"path", file.path}});
  for (size_t at = 0; const auto segment = read_at<Segment>(as_bytes(table), at); at += sizeof *segment) {
    if (segment->p_type != PT_INTERP) continue;
    std::string name = read_part(file, segment->p_offset, std::min<size_t>(segment->p_filesz, PATH_MAX));
    name.resize(std::min(name.find('\0'), name.size()));
    const Result<Node> loader = find_program(walker, {name, WEFT_SECOND_FILE});
    if (loader && !failure.is(ELIBBAD)) return {};
    return blame_helper(failure, loader ? error("why.unknown_format", {{"path", name}}) : loader.error(),
                        failure.is(ENOENT) ? error("why.missing_loader") : error("why.unusable_loader"), name,
                        file);
  }
  return {};
}

Result<void> examine_binary(Walker& walker, const Node& file, std::string_view start) {
  const bool is_elf = start.starts_with(ELFMAG);
  // These two are at the same place in both classes.
  const uint16_t type = read_at<uint16_t>(as_bytes(start), offsetof(Elf64_Ehdr, e_type)).value_or(0);
  const uint16_t machine = read_at<uint16_t>(as_bytes(start), offsetof(Elf64_Ehdr, e_machine)).value_or(0);
  if (walker.failure().is(ENOEXEC)) {
    if (file.facts.stx_size == 0) return error("why.empty_program", {{"path", file.path}});
    if (start.starts_with("\xef\xbb\xbf#!")) return error("why.script_has_bom", {{"path", file.path}});
    if (!is_elf) return start.empty() ? unknown_cause() : error("why.unknown_format", {{"path", file.path}});
    if (type != ET_EXEC && type != ET_DYN && type <= ET_CORE)
      return error("why.not_linked", {{"path", file.path}, {"elf_type", type}});
    if (machine != EM_X86_64 && machine != EM_386)
      return error("why.other_machine", {{"path", file.path}, {"machine", machine}});
  }
  if (!is_elf) return {};
  return machine == EM_386 ? examine_elf<Elf32_Ehdr, Elf32_Phdr>(walker, file, start)
                           : examine_elf<Elf64_Ehdr, Elf64_Phdr>(walker, file, start);
}

}  // namespace

Result<void> examine_exec(Walker& walker, const Path& path, bool follows_link) {
  const Failure& failure = walker.failure();
  if (failure.is(E2BIG)) return check_argument_sizes(failure, path);
  Node file = WEFT_TRY(find_program(walker, path, follows_link));
  for (int scripts = 1;; scripts++) {
    WEFT_TRY(walker.check_is_not_rewritten(file));
    const std::string start = read_part(file, 0, PATH_MAX);
    if (!start.starts_with("#!")) return examine_binary(walker, file, start);
    file = WEFT_TRY(find_interpreter(walker, file, start));
    if (scripts <= kMostScripts) continue;
    if (!failure.is(ELOOP)) return {};
    return error("why.too_many_interpreters",
                 {{"path", path.text}, {"value", scripts}, {"limit", kMostScripts}});
  }
}

}  // namespace weft::why
