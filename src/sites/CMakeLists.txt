pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
weft_folder(sites PUBLIC weft_patch PRIVATE PkgConfig::ELFUTILS)
