weft_folder(analysis PUBLIC weft_trace weft_syscalls)
