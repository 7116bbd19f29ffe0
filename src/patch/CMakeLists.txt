weft_folder(patch PUBLIC weft_codegen)
