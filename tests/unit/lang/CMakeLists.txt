weft_unit_tests(lang)
target_compile_definitions(lang_tests PRIVATE WEFT_C_COMPILER="${CMAKE_C_COMPILER}")
