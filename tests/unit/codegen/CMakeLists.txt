# The runner also serves the tests of other folders.
add_library(weft_body_runner STATIC runner/body_runner.cpp)
target_include_directories(weft_body_runner PUBLIC ${PROJECT_SOURCE_DIR}/tests/unit)
target_link_libraries(weft_body_runner PUBLIC weft_codegen)

weft_unit_tests(codegen weft_body_runner)
# Its files share names.
set_target_properties(codegen_tests PROPERTIES UNITY_BUILD OFF)
