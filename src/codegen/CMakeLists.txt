find_package(asmjit REQUIRED)
weft_folder(codegen PUBLIC weft_lang weft_layout PRIVATE asmjit::asmjit)
