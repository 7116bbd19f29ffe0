pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
find_package(ZLIB REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
weft_folder(symbols PUBLIC weft_trace PRIVATE PkgConfig::ELFUTILS PkgConfig::LIBBPF PkgConfig::DEFLATE ZLIB::ZLIB ${IBERTY_LIBRARY}
            ${ZYDIS_LIBRARY})
