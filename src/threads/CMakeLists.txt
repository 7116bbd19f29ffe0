weft_folder(threads PUBLIC weft_capture weft_stacks)
