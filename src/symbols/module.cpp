#include "symbols/module.h"

#include <fcntl.h>

#include <filesystem>

#include "symbols/elf/relocations.h"
#include "symbols/module_state.h"
#include "symbols/sorted.h"
#include "symbols/stack_rules.h"

namespace weft::symbols {
namespace {

// Assembly may leave a gap in the middle of a function.
FileAddress start_of_next(const std::vector<UnwindEntry>& entries, FileAddress address) {
  const auto next = std::partition_point(
      entries.begin(), entries.end(), [&](const UnwindEntry& entry) { return entry.range.begin <= address; });
  return next != entries.end() ? next->range.begin : FileAddress(UINT64_MAX);
}

bool name_starts_with(std::string_view file_name, std::string_view name) {
  return file_name.starts_with(name) &&
         (file_name.size() == name.size() || file_name[name.size()] == '.' || file_name[name.size()] == '-');
}

}  // namespace

Module::Module(std::unique_ptr<State> state) : state_(std::move(state)) {}
Module::~Module() = default;

// NOLINTNEXTLINE(performance-unnecessary-value-param)
Result<std::shared_ptr<Module>> Module::open(Descriptor file, std::string path, std::string root) {
  auto elf = WEFT_TRY(ElfFile::open(std::move(file), path));
  if (elf->header().e_type != ET_EXEC && elf->header().e_type != ET_DYN) {
    return error("target.not_linked", {{"path", path}});
  }
  if (elf->segments().empty() || elf->segments().front().bytes.empty()) {
    return error("target.damaged", {{"path", path}});
  }
  return std::shared_ptr<Module>(new Module(std::make_unique<State>(std::move(elf), std::move(root))));
}

Result<std::shared_ptr<Module>> Module::open(const std::string& path) {
  return open(WEFT_TRY(Descriptor::open(path, O_RDONLY | O_NONBLOCK)), path);
}

const std::string& Module::path() const { return state_->file().path(); }

std::string_view Module::file_name() const { return std::string_view(path()).substr(path().rfind('/') + 1); }

std::string_view Module::soname() const {
  const auto offset = state_->file().dynamic_value(DT_SONAME);
  return offset ? string_at(state_->file().dynamic_table(DT_STRTAB, DT_STRSZ), *offset) : "";
}

std::string_view Module::interpreter() const {
  const Elf64_Phdr* header = state_->file().find_program_header(PT_INTERP);
  return header != nullptr ? string_at(state_->file().bytes(), header->p_offset) : "";
}

FileAddress Module::entry_point() const { return FileAddress(state_->file().header().e_entry); }
bool Module::is_position_independent() const { return state_->file().header().e_type == ET_DYN; }
bool Module::has_debug_information() const { return state_->dwarf_file() != nullptr; }

const std::string& Module::package() const { return state_->package(); }

void Module::fetch_debug_files() const {
  // Opening it finds the file that dwz has made.
  const ElfFile* found = state_->separate_debug_file();
  if (found != nullptr && found->find_section(".gnu_debugaltlink") != nullptr) std::ignore = state_->debug();
}

std::span<const Segment> Module::segments() const { return state_->file().segments(); }
std::span<const Section> Module::sections() const { return state_->file().sections(); }
const Section* Module::find_section(std::string_view name) const { return state_->file().find_section(name); }
ByteView Module::bytes_at(FileAddress address) const { return state_->file().bytes_at(address); }
std::optional<Relocation> Module::relocation_at(FileAddress address) const {
  return state_->relocations().at(address);
}
void Module::note_read(size_t size) const { state_->file().note_read(size); }
void Module::for_each_relocation(const std::function<void(const Relocation&)>& visit) const {
  symbols::for_each_relocation(state_->file(), visit);
}
std::span<const CodeUnit> Module::code_units() const { return state_->code_units(); }
std::span<const FileAddress> Module::landing_pads() const { return state_->landing_pads(); }

std::optional<FileAddress> Module::find_symbol(std::string_view name) const {
  const Symbol* symbol = state_->symbols().find(name);
  if (symbol == nullptr || symbol->kind == Symbol::Kind::thread_local_object) return std::nullopt;
  return symbol->address;
}

const CodeUnit* Module::code_unit_at(FileAddress address) const {
  return find_by_range(state_->code_units(), address);
}

std::vector<FileRange> Module::function_ranges(FileAddress entry) const {
  const CodeUnit* own = code_unit_at(entry);
  if (own == nullptr) return {};
  std::vector<FileRange> ranges = {own->range};
  for (const FileAddress part : state_->symbols().cold_parts_of(own->range.begin)) {
    if (const CodeUnit* unit = code_unit_at(part)) ranges.push_back(unit->range);
  }
  const Function* function = state_->symbols().is_complete() ? nullptr : state_->function_at(entry);
  if (function != nullptr && ranges.size() == 1 && function->entry() == entry) {
    ranges.insert(ranges.end(), function->ranges().begin() + 1, function->ranges().end());
  }
  return ranges;
}

// GCC says so in the symbol's name, and Clang in the debug information.
bool Module::may_drop_result(FileAddress entry) const {
  const Symbol* symbol = state_->symbols().function_at(entry);
  if (symbol != nullptr && symbol->name.find(".isra.") != std::string_view::npos) return true;
  if (symbol != nullptr && !symbol->is_local) return false;
  const Function* function = state_->function_at(entry);
  return function != nullptr && function->die().number(DW_AT_calling_convention) == uint64_t{DW_CC_nocall};
}

UnwindRow Module::unwind_row_at(FileAddress address) const {
  const auto frame = state_->call_frame_at(address);
  return frame ? frame->row() : UnwindRow{address};
}

std::vector<UnwindRow> Module::unwind_table() const {
  std::vector<UnwindRow> table;
  for (const CodeUnit& unit : code_units()) {
    for (FileAddress address = unit.range.begin; address < unit.range.end;) {
      const auto frame = state_->call_frame_at(address);
      if (!frame) {
        address = start_of_next(state_->unwind_entries(), address);
        continue;
      }
      add_unwind_row(table, frame->row());
      address = std::min(frame->end(), unit.range.end);
      add_unwind_row(table, {address});
    }
  }
  return table;
}

bool module_matches(const Module& module, std::string_view name) {
  if (name.find('/') == std::string_view::npos) {
    // musl is its own loader, and is installed under the loader's name.
    const bool is_musl = module.file_name().starts_with("ld-musl-");
    return name_starts_with(module.file_name(), name) || name_starts_with(module.soname(), name) ||
           (name == "libc" && is_musl) || (name == "vdso" && module.path() == "[vdso]");
  }
  std::error_code failure;
  return module.path() == name || module.path() == std::filesystem::weakly_canonical(
                                                       std::filesystem::absolute(name, failure), failure);
}

}  // namespace weft::symbols
