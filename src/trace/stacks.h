// Places in code, and stacks of them.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "base/address.h"

namespace weft::trace {

// Names the code addresses of one process for as long as no library is unloaded from it.
using AddressSpaceId = uint32_t;

struct SourceLine {
  std::string file;  // empty if unknown
  uint32_t line = 0;
};

// One place in code, with a frame for each function that is there. It need not have an address.
// As an item, it comes before the first record that holds the address: in a stack, as a code address, or as a
// pointer to a function. An address that has no name gets no item.
struct Symbol {
  AddressSpaceId space = 0;
  RuntimeAddress address;
  std::vector<std::string> functions;  // innermost first: several where functions were inlined
  std::string module;

  // For profiles and their exports. Each is empty or zero where it is not known.
  std::vector<SourceLine> lines;  // where in each of `functions`
  FileAddress file_address;       // of a byte of the instruction; for a return address, of the call
  FileRange code;                 // the piece of the outermost function that holds it
  std::string path;               // of the module
  std::string build_id;           // in hexadecimal
};

enum class StackId : uint32_t {};

// Keeps each stack once, so that equal stacks are equal integers.
class Stacks {
 public:
  struct Stack {
    std::vector<uint32_t> symbols;  // innermost first
    bool is_cut = false;            // it ends before the outermost frame
  };

  uint32_t add(Symbol symbol) {
    symbols.push_back(std::move(symbol));
    return static_cast<uint32_t>(symbols.size() - 1);
  }
  StackId intern(const Stack& stack);
  // A new stack of one symbol.
  StackId add_frame(Symbol symbol);
  const Stack& operator[](StackId id) const { return stacks[static_cast<size_t>(id)]; }

  std::vector<Symbol> symbols;  // each has at least one function
  std::vector<Stack> stacks;

 private:
  std::unordered_map<std::string, StackId> ids_;
};

}  // namespace weft::trace
