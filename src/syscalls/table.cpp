#include "syscalls/table.h"

#include <algorithm>
#include <utility>

namespace weft::syscalls {
namespace {

struct Line {
  uint32_t number;
  std::string_view text;
  uint8_t classes = 0;
  Effect effect = Effect::none;
};

constexpr Line kLines[] = {
#include "syscalls/signatures.inc"
};

constexpr std::pair<std::string_view, Form> kForms[] = {{"uint", Form::uint32},
                                                        {"identity", Form::identity},
                                                        {"long", Form::int64},
                                                        {"offset", Form::int64},
                                                        {"size", Form::uint64},
                                                        {"count", Form::uint64},
                                                        {"length", Form::uint64},
                                                        {"flags", Form::hex32},
                                                        {"hex", Form::hex64},
                                                        {"mode", Form::mode},
                                                        {"creation", Form::creation_mode},
                                                        {"fd", Form::descriptor},
                                                        {"dirfd", Form::directory},
                                                        {"path", Form::path},
                                                        {"name", Form::string},
                                                        {"argv", Form::strings},
                                                        {"buf", Form::buffer},
                                                        {"text", Form::returned_path},
                                                        {"iov", Form::io_vector},
                                                        {"msg", Form::message},
                                                        {"msgvec", Form::message_vector},
                                                        {"addr", Form::socket_address},
                                                        {"fds", Form::descriptor_pair},
                                                        {"stat", Form::stat},
                                                        {"statx", Form::statx},
                                                        {"timespec", Form::timespec},
                                                        {"timeval", Form::timeval},
                                                        {"wstatus", Form::wait_status},
                                                        {"sigset", Form::signal_set},
                                                        {"sigaction", Form::signal_action},
                                                        {"rlimit", Form::resource_limit},
                                                        {"pollfds", Form::poll_list},
                                                        {"epoll_event", Form::epoll_event},
                                                        {"open_how", Form::open_how},
                                                        {"clone_args", Form::clone_arguments},
                                                        {"fcntl_arg", Form::fcntl_argument}};

constexpr std::pair<std::string_view, Returns> kReturns[] = {{" = fd", Returns::descriptor},
                                                             {" = address", Returns::address},
                                                             {" = mode", Returns::mode},
                                                             {" = registers", Returns::registers},
                                                             {" = never", Returns::never}};

// Removes the text up to `separator` and that too, and returns the former.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

Parameter parse_parameter(std::string_view text) {
  if (text.starts_with('*')) return {text.substr(1), Form::pointer};
  Parameter parameter{.is_output = text.starts_with('>')};
  text.remove_prefix(parameter.is_output ? 1 : 0);
  parameter.name = take_until(text, ":");
  const std::string_view form = text.empty() ? parameter.name : text;
  parameter.constants = constants_called(form);
  if (parameter.constants != nullptr) parameter.form = Form::constants;
  for (const auto& [name, value] : kForms) {
    if (name == form) parameter.form = value;
  }
  return parameter;
}

Signature parse_line(const Line& line) {
  std::string_view text = line.text;
  Signature signature{
      .number = line.number, .name = take_until(text, "("), .classes = line.classes, .effect = line.effect};
  for (std::string_view list = take_until(text, ")"); !list.empty();) {
    signature.parameters.push_back(parse_parameter(take_until(list, ", ")));
  }
  for (const auto& [name, value] : kReturns) {
    if (name == text) signature.returns = value;
  }
  if (signature.names_files() && (signature.classes & kNetwork) == 0) signature.classes |= kFile;
  return signature;
}

}  // namespace

bool Signature::names_files() const {
  return returns == Returns::descriptor || std::ranges::any_of(parameters, [](const Parameter& it) {
           return it.is_descriptor() || it.form == Form::path || it.form == Form::descriptor_pair;
         });
}

std::span<const Signature> all_signatures() {
  static const std::vector<Signature> signatures = [] {
    std::vector<Signature> parsed;
    for (const Line& line : kLines) parsed.push_back(parse_line(line));
    return parsed;
  }();
  return signatures;
}

const Signature* signature_of(uint32_t number) {
  static const std::vector<const Signature*> by_number = [] {
    std::vector<const Signature*> index(all_signatures().back().number + 1);
    for (const Signature& signature : all_signatures()) index[signature.number] = &signature;
    return index;
  }();
  return number < by_number.size() ? by_number[number] : nullptr;
}

}  // namespace weft::syscalls
