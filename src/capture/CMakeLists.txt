weft_folder(capture PUBLIC weft_process weft_kernel weft_syscalls)
weft_bpf_objects(weft_capture ${CMAKE_CURRENT_SOURCE_DIR})
