# What `cmake --install` and the Debian package hold, beside the library of src/error/c.
set(generated ${PROJECT_BINARY_DIR}/share)
add_custom_command(OUTPUT ${generated}/man/man1/weft.1 DEPENDS weft COMMAND weft generate ${generated} VERBATIM)
add_custom_target(manual_pages ALL DEPENDS ${generated}/man/man1/weft.1)

install(TARGETS weft)
install(DIRECTORY include/weft TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(DIRECTORY src/error/catalogue/ DESTINATION ${CMAKE_INSTALL_DATADIR}/weft/errors FILES_MATCHING PATTERN *.json)
install(DIRECTORY ${generated}/man ${generated}/bash-completion ${generated}/zsh TYPE DATA)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/weft USE_SOURCE_PERMISSIONS)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/weft)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Weft authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "tracer and profiler for live programs")
set(CPACK_PACKAGE_DESCRIPTION "Weft puts probes into running, optimised x86-64 programs, with no rebuild,
restart or root. It also traces system calls, profiles, serves GDB's
tracepoints, and explains failed system calls.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, libc6-dbg, libdebuginfod1")
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/DebianLayout.cmake)
include(CPack)
