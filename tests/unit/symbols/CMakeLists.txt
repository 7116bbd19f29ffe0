weft_unit_tests(symbols fmt::fmt ${CMAKE_DL_LIBS} Threads::Threads)
target_compile_definitions(symbols_tests PRIVATE PROGRAMS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/programs")
