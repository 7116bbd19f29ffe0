// The functions of a stripped module, which only its unwind tables tell of. One is called MODULE+0xADDRESS.
#pragma once

#include "patch/module_code.h"

namespace weft::sites {

// The address in such a name, if that is of this module.
std::optional<FileAddress> address_in_name(const symbols::Module& module, std::string_view name);

// Fails unless a function starts there. That may have a name too.
Result<symbols::CodeSite> function_starting_at(patch::ModuleCode& code, FileAddress address);

// Those whose names match the pattern.
std::vector<symbols::CodeSite> find_unnamed_functions(patch::ModuleCode& code, std::string_view pattern);

}  // namespace weft::sites
