weft_folder(recording PUBLIC weft_sites weft_process weft_kernel Threads::Threads)
