pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
find_package(ZLIB REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
weft_folder(symbols PUBLIC weft_trace PRIVATE PkgConfig::ELFUTILS ZLIB::ZLIB ${IBERTY_LIBRARY})
