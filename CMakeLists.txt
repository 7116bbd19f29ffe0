cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_FLAGS_DEBUG "-O0 -g1")

option(WEFT_SANITIZE "Build weft and its unit tests with ASan and UBSan" OFF)
option(WEFT_FUZZ "Build the fuzzers, with clang's libFuzzer, ASan and UBSan" OFF)
option(WEFT_TESTS "Build the unit tests" ON)

# Most of the compiler's time goes into headers and their templates, so a folder's files are compiled in batches.
option(CMAKE_UNITY_BUILD "Compile each folder's files in batches" ON)

if(WEFT_FUZZ)
  # The library's assertions see an index that is past a view's end, but still in the memory behind it.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=fuzzer-no-link,address,undefined)
endif()

# Warnings are errors with the compilers that CI runs. A newer one's must not stop a user's build.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13
   OR CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 17)
  set(WEFT_WERROR -Werror)
endif()

include(cmake/Bpf.cmake)
include(cmake/Embed.cmake)
include(cmake/Features.cmake)
include(cmake/Folders.cmake)
include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

foreach(folder error base trace layout symbols lang codegen patch sites process stacks kernel recording syscalls
               capture threads analysis outputs commands features gdb cli)
  add_subdirectory(src/${folder})
endforeach()

include(cmake/Package.cmake)

if(WEFT_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/toy)
endif()
if(WEFT_TESTS OR WEFT_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
