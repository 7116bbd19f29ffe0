# The same assembly as a library, and as a program with a fixed address. Neither has the tests' own flags.
function(patch_cases output)
  add_custom_command(OUTPUT ${output} DEPENDS cases.S
    COMMAND ${CMAKE_C_COMPILER} -nostdlib -Wl,--eh-frame-hdr ${ARGN} -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/cases.S
    VERBATIM)
endfunction()
patch_cases(cases.so -shared -Wl,-Bsymbolic,-z,notext)
patch_cases(cases_stripped.so -shared -Wl,-Bsymbolic,-z,notext -s)
patch_cases(cases_fixed -static -no-pie -DFIXED_ADDRESS -Wl,-e,loop_into_window,-Ttext-segment=0x10000000)
add_custom_target(patch_cases DEPENDS cases.so cases_stripped.so cases_fixed)

weft_unit_tests(patch ${CMAKE_DL_LIBS})
add_dependencies(patch_tests patch_cases)
target_compile_definitions(patch_tests PRIVATE CASES_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
