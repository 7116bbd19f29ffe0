pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

weft_folder(trace PUBLIC weft_base PRIVATE PkgConfig::ZSTD PkgConfig::XXHASH)
target_include_directories(weft_trace SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
