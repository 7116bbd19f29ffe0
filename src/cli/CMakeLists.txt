file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/features.cpp$")
add_library(weft_cli OBJECT ${sources})
weft_batches(weft_cli)
set_source_files_properties(command_line.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_cli PUBLIC weft_commands weft_gdb)

# Apart, since tests link the list without the program, and the program with another list.
add_library(weft_feature_list OBJECT features.cpp)
target_link_libraries(weft_feature_list PUBLIC weft_features)

add_executable(weft)
target_link_libraries(weft PRIVATE weft_cli weft_feature_list)
set_target_properties(weft PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
