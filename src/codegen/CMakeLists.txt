weft_folder(codegen PUBLIC weft_lang weft_layout)
