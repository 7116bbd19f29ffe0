weft_folder(symbols PUBLIC weft_trace)
