#include "recording/machine.h"

#include <cpuid.h>
#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>

namespace weft::recording {

std::string describe_machine() {
  constexpr unsigned kFirstBrandLeaf = 0x8000'0002;
  std::array<unsigned, 13> words{};
  for (unsigned part = 0; part < 3; part++) {
    unsigned* word = &words.at(4 * part);
    __get_cpuid(kFirstBrandLeaf + part, word, word + 1, word + 2, word + 3);
  }
  std::string_view brand = reinterpret_cast<const char*>(words.data());
  brand = brand.substr(0, brand.find_last_not_of(' ') + 1);
  utsname system{};
  uname(&system);
  return fmt::format("{}, Linux {}, {} x {}", system.nodename, system.release, sysconf(_SC_NPROCESSORS_ONLN),
                     brand);
}

}  // namespace weft::recording
