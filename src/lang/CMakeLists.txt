weft_folder(lang PUBLIC weft_symbols)
