# With WEFT_FUZZ, a fuzzer for each file of targets/. Without, a test that gives them their committed inputs.
pkg_check_modules(FUZZ_LIBRARIES REQUIRED IMPORTED_TARGET jansson libzstd libxxhash)

# Inputs have offsets into its debug information, so every build makes it with the same compiler.
set(subject ${CMAKE_CURRENT_BINARY_DIR}/subject.so)
add_custom_command(OUTPUT ${subject} DEPENDS subject/subject.cpp VERBATIM
  COMMAND ${WEFT_BPF_COMPILER} -O2 -g -fstandalone-debug -fno-rtti -fno-exceptions -fPIC -shared -nostdlib
          ${CMAKE_CURRENT_SOURCE_DIR}/subject/subject.cpp -o ${subject})

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)
add_library(weft_fuzz STATIC ${support} ${subject})
target_include_directories(weft_fuzz PUBLIC . ${PROJECT_SOURCE_DIR}/tests/unit ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(weft_fuzz PUBLIC WEFT_FUZZ_SUBJECT="${subject}")
target_link_libraries(weft_fuzz PUBLIC weft_codegen weft_outputs PkgConfig::FUZZ_LIBRARIES)

if(NOT WEFT_FUZZ)
  find_package(GTest REQUIRED)
  target_compile_options(weft_fuzz PRIVATE -O0)
  weft_unit_tests(fuzz weft_gdb weft_feature_list)
  target_sources(fuzz_tests PRIVATE ${targets})
  target_compile_definitions(fuzz_tests PRIVATE WEFT_FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")
  # Only so that ./dev lint knows how these are compiled.
  add_library(fuzz_libfuzzer OBJECT EXCLUDE_FROM_ALL libfuzzer/entry.cpp libfuzzer/protobuf_mutator.cpp)
  target_compile_definitions(fuzz_libfuzzer PRIVATE WEFT_FUZZ_TARGET=trace_file)
  target_link_libraries(fuzz_libfuzzer PRIVATE weft_fuzz)
  return()
endif()

foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} libfuzzer/entry.cpp ${source})
  target_compile_definitions(fuzz_${name} PRIVATE WEFT_FUZZ_TARGET=${name})
  target_link_libraries(fuzz_${name} PRIVATE weft_fuzz -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_trace_file PRIVATE libfuzzer/protobuf_mutator.cpp)
target_link_libraries(fuzz_trace_file PRIVATE weft_gdb weft_feature_list)
target_link_libraries(fuzz_gdb_packets PRIVATE weft_gdb)
target_link_libraries(fuzz_ring_contents PRIVATE weft_feature_list)

# The linker needs these, but no input goes into them.
foreach(folder patch process kernel)
  target_compile_options(weft_${folder} PRIVATE -O0 -g0 -fno-sanitize=all)
endforeach()
# Inputs go into little of these, so the optimiser would only cost time.
foreach(folder recording capture commands)
  target_compile_options(weft_${folder} PRIVATE -O0)
endforeach()
