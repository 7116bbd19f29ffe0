weft_folder(syscalls PUBLIC weft_trace)
