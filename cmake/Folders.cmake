# One target per folder of src/, and one unit-test program per folder of tests/unit/.

add_library(weft_options INTERFACE)
target_include_directories(weft_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(weft_options INTERFACE
  -Wall -Wextra -Wconversion -Wsign-conversion -Wshadow
  "$<$<COMPILE_LANGUAGE:CXX>:-Wold-style-cast;-Wnon-virtual-dtor>"
  -Wimplicit-fallthrough ${WEFT_WERROR}
  # Designated initialisers leave members at their defaults on purpose.
  -Wno-missing-field-initializers
  # GCC 12 reports these falsely inside std::string and std::variant at -O2.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
# GCC 12 moves 128-bit integers through MMX registers without `emms`, which breaks later long double code.
target_compile_options(weft_options INTERFACE -mno-mmx)
if(CMAKE_UNITY_BUILD)
  # By default GCC spends a sixth of a batch's time collecting its own garbage.
  target_compile_options(weft_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>)
endif()
if(WEFT_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1")
  target_compile_options(weft_options INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(weft_options INTERFACE -fsanitize=address,undefined)
endif()

# Compiles the target in equal batches of at most 33 files. Larger ones save little, and slow the next edit.
function(weft_batches target)
  get_target_property(sources ${target} SOURCES)
  list(LENGTH sources count)
  math(EXPR batches "(${count} + 32) / 33")
  math(EXPR size "(${count} + ${batches} - 1) / ${batches}")
  set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE ${size})
endfunction()

# weft_folder(NAME [PUBLIC library...] [PRIVATE library...])
function(weft_folder name)
  cmake_parse_arguments(USES "" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(weft_${name} STATIC ${sources})
  weft_batches(weft_${name})
  target_link_libraries(weft_${name} PUBLIC weft_options ${USES_PUBLIC} PRIVATE ${USES_PRIVATE})
endfunction()

# weft_unit_tests(FOLDER [library...]) builds FOLDER_tests from the *.cpp files of this directory.
function(weft_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${folder}_tests ${sources})
  weft_batches(${folder}_tests)
  target_include_directories(${folder}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
  target_link_libraries(${folder}_tests PRIVATE weft_${folder} GTest::gtest_main ${ARGN})
  # Tests spend their time compiling, not running.
  target_compile_options(${folder}_tests PRIVATE -O0)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST)
endfunction()
