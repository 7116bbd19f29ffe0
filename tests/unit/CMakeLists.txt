find_package(GTest REQUIRED)
include(GoogleTest)

string(REGEX REPLACE "clang([^/]*)$" "clang++\\1" clang_for_cpp ${WEFT_BPF_COMPILER})
add_compile_definitions(CLANG="${WEFT_BPF_COMPILER}" CLANG_FOR_CPP="${clang_for_cpp}")

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
