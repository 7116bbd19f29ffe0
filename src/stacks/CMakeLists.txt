weft_folder(stacks PUBLIC weft_patch weft_process)
