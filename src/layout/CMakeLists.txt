weft_folder(layout PUBLIC weft_base)
