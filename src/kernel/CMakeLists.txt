pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf)

weft_folder(kernel PUBLIC weft_codegen weft_process PkgConfig::LIBBPF PRIVATE weft_syscalls)
target_include_directories(weft_kernel PUBLIC ${PROJECT_SOURCE_DIR}/include)
weft_bpf_objects(weft_kernel ${CMAKE_CURRENT_SOURCE_DIR})
