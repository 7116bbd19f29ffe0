pkg_check_modules(TEST_CODECS REQUIRED IMPORTED_TARGET libzstd libxxhash)

weft_unit_tests(trace PkgConfig::TEST_CODECS)
target_compile_definitions(trace_tests PRIVATE VERSION_1_FILE="${CMAKE_CURRENT_SOURCE_DIR}/version-1.weft")
