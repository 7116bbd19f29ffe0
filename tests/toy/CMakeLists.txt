# The program once more, with one more folder and one more line in the list: build/weft-with-toy.
weft_feature(${CMAKE_CURRENT_SOURCE_DIR}/states)
set(list ${PROJECT_SOURCE_DIR}/src/cli/feature_list.inc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
file(READ ${list} features)
file(CONFIGURE OUTPUT cli/feature_list.inc CONTENT "${features}WEFT_FEATURE(states)\n")

add_executable(weft-with-toy ${PROJECT_SOURCE_DIR}/src/cli/features.cpp)
target_include_directories(weft-with-toy PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(weft-with-toy PRIVATE weft_cli weft_features weft_feature_states)
set_target_properties(weft-with-toy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
