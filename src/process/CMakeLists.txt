weft_folder(process PUBLIC weft_layout)
