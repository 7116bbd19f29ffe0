#pragma once

#include <string>

#include "base/bytes.h"

namespace weft::syscalls {

// Of the bytes of a `sockaddr`: "127.0.0.1:80", "[::1]:80", a path, "@abstract", or the name of another
// family. Empty for a socket without a name.
std::string socket_address_text(ByteView address);

}  // namespace weft::syscalls
