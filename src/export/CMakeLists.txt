find_package(ZLIB REQUIRED)

weft_folder(export PUBLIC weft_analysis PRIVATE fmt::fmt ZLIB::ZLIB)
target_include_directories(weft_export SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
