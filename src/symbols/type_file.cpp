#include "symbols/type_file.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include "symbols/dwarf/debug_information.h"
#include "symbols/globals.h"

namespace weft::symbols {

struct TypeFile::State {
  std::unique_ptr<ElfFile> file;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session{nullptr, dwfl_end};
  std::unique_ptr<DebugInformation> debug;
};

// libdwfl applies the relocations, without which an object file's names are all the same.
Result<std::shared_ptr<TypeFile>> TypeFile::open(const std::string& path) {
  static constexpr Dwfl_Callbacks kOnlyThisFile{
      .find_debuginfo = [](Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
                           char**) { return -1; },
      .section_address = dwfl_offline_section_address};
  auto types = std::make_shared<TypeFile>();
  State& state = *(types->state_ = std::make_shared<State>());
  state.file = WEFT_TRY(ElfFile::open(WEFT_TRY(Descriptor::open(path, O_RDONLY | O_NONBLOCK)), path));
  state.session.reset(dwfl_begin(&kOnlyThisFile));
  Dwfl_Module* module = dwfl_report_offline(state.session.get(), path.c_str(), path.c_str(), -1);
  dwfl_report_end(state.session.get(), nullptr, nullptr);
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = module != nullptr ? dwfl_module_getdwarf(module, &bias) : nullptr;
  if (dwarf == nullptr) return error("symbols.no_types", {{"path", path}});
  state.debug = DebugInformation::borrow(*state.file, dwarf);
  return types;
}

trace::TypeRef TypeFile::find_type(std::string_view name) const {
  return find_type_anywhere(*state_->debug, name);
}

}  // namespace weft::symbols
