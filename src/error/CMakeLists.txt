weft_folder(error PUBLIC fmt::fmt)
