file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft ${sources})
set_source_files_properties(command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft PRIVATE weft_recipes weft_export weft_gdb)
set_target_properties(weft PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
