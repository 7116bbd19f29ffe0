weft_folder(recording PUBLIC weft_patch weft_process weft_kernel Threads::Threads)
