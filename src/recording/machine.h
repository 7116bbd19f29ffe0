#pragma once

#include <string>

namespace weft::recording {

// "db7, Linux 6.1.0-18-amd64, 8 x AMD EPYC 7543"
std::string describe_machine();

}  // namespace weft::recording
