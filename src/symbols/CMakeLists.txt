pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET liblzma libzstd)
find_package(ZLIB REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
weft_folder(symbols PUBLIC weft_trace PRIVATE PkgConfig::ELFUTILS PkgConfig::LIBBPF PkgConfig::DEFLATE ZLIB::ZLIB
            PkgConfig::DECOMPRESSORS ${CMAKE_DL_LIBS} ${IBERTY_LIBRARY} ${ZYDIS_LIBRARY})
