weft_folder(recording PUBLIC weft_patch weft_process Threads::Threads)
