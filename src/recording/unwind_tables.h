// The unwind tables that `$stack` reads in one process, and their list in its shared header.
#pragma once

#include "layout/shared_header.h"
#include "recording/unloaded_code.h"

namespace weft::recording {

// A module's table is the same wherever it is loaded.
class EncodedUnwindTables {
 public:
  const Bytes& of(const LoadedImage& image);

 private:
  std::map<std::shared_ptr<patch::ModuleCode>, Bytes> tables_;
};

class UnwindTables {
 public:
  struct Table {
    RuntimeRange image;  // empty for a free place in the list
    RuntimeRange room;
  };

  static Result<Table> plan(const LoadedImage& image, const Bytes& table, CodeSpace& space,
                            layout::Plan& plan);
  // Once that plan is in the target.
  void publish(const Table& table, layout::SharedHeader& header, CodeSpace& space);
  void withdraw(RuntimeRange image, layout::SharedHeader& header, UnloadedCode& unloaded);

 private:
  std::vector<Table> listed_;
};

}  // namespace weft::recording
