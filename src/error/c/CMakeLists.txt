# The C library of error records. It is part of weft's build, and also builds alone: cmake -S src/error/c
cmake_minimum_required(VERSION 3.25)
project(weft-errors VERSION 0.1.0 LANGUAGES C)

get_filename_component(root ${CMAKE_CURRENT_SOURCE_DIR}/../../.. ABSOLUTE)
include(${root}/cmake/Embed.cmake)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.14)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_errors_objects OBJECT ${sources})
weft_embed(weft_errors_objects weft_embedded_perf_event_json ${CMAKE_CURRENT_SOURCE_DIR}/perf_event.json)
set_target_properties(weft_errors_objects PROPERTIES
  C_STANDARD 17 POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden UNITY_BUILD OFF)
target_compile_definitions(weft_errors_objects PRIVATE _GNU_SOURCE)
target_compile_options(weft_errors_objects PRIVATE
  -Wall -Wextra -Wconversion -Wsign-conversion -Wshadow -Wformat=2 ${WEFT_WERROR})
target_include_directories(weft_errors_objects PUBLIC ${root}/include)
target_link_libraries(weft_errors_objects PUBLIC PkgConfig::JANSSON)
if(WEFT_SANITIZE)
  target_compile_options(weft_errors_objects PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
endif()

add_library(weft_errors SHARED)
target_link_libraries(weft_errors PRIVATE weft_errors_objects)
target_include_directories(weft_errors INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(weft_errors PROPERTIES
  OUTPUT_NAME weft-errors EXPORT_NAME errors VERSION ${PROJECT_VERSION} SOVERSION 0)

set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_include ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH pc_to_data ${pc_folder} ${CMAKE_INSTALL_FULL_DATADIR})
configure_file(weft-errors.pc.in weft-errors.pc @ONLY)
write_basic_package_version_file(weft-errors-config-version.cmake COMPATIBILITY AnyNewerVersion)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft-errors)
install(TARGETS weft_errors EXPORT weft-errors-config)
install(EXPORT weft-errors-config NAMESPACE weft:: DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weft-errors-config-version.cmake DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weft-errors.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${root}/include/weft/errors.h ${root}/include/weft/error_words.h ${root}/include/weft/perf_event.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/weft)
install(FILES perf_event.json DESTINATION ${CMAKE_INSTALL_DATADIR}/weft/errors)
