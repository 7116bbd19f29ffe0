weft_folder(trace PUBLIC weft_base)
