weft_folder(base PUBLIC weft_error)
