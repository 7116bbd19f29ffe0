weft_folder(recording PUBLIC weft_sites weft_stacks weft_kernel Threads::Threads)
