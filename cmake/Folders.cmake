# One target per folder of src/, and one unit-test program per folder of tests/unit/.

add_library(weft_options INTERFACE)
target_include_directories(weft_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(weft_options INTERFACE
  -Wall -Wextra -Wconversion -Wsign-conversion -Wshadow -Wold-style-cast -Wnon-virtual-dtor
  -Wimplicit-fallthrough -Werror
  # Designated initialisers leave members at their defaults on purpose.
  -Wno-missing-field-initializers
  # GCC 12 reports these falsely inside std::string and std::variant at -O2.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
# GCC 12 moves 128-bit integers through MMX registers without `emms`, which breaks later long double code.
target_compile_options(weft_options INTERFACE -mno-mmx)
if(WEFT_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1")
  target_compile_options(weft_options INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(weft_options INTERFACE -fsanitize=address,undefined)
endif()

# weft_folder(NAME [PUBLIC library...] [PRIVATE library...])
function(weft_folder name)
  cmake_parse_arguments(USES "" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(NOT sources)
    add_library(weft_${name} INTERFACE)
    target_link_libraries(weft_${name} INTERFACE weft_options ${USES_PUBLIC})
    return()
  endif()
  add_library(weft_${name} STATIC ${sources})
  target_link_libraries(weft_${name} PUBLIC weft_options ${USES_PUBLIC} PRIVATE ${USES_PRIVATE})
endfunction()

# weft_unit_tests(FOLDER [library...]) builds FOLDER_tests from the *.cpp files of this directory.
function(weft_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
  target_link_libraries(${folder}_tests PRIVATE weft_${folder} GTest::gtest_main ${ARGN})
  # Tests spend their time compiling, not running.
  target_compile_options(${folder}_tests PRIVATE -O0)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST)
endfunction()
